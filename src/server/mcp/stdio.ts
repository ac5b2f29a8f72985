import { basename } from 'node:path';
import { Readable } from 'node:stream';
import { parseJSONRPCMessage, ProtocolErrorCode } from '@modelcontextprotocol/server';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { parseExact } from '../../base/big-integers.ts';
import { collectAfter } from '../../base/memory.ts';
import { MB, sha256 } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import { LOCAL } from '../../policy/profile.ts';
import { instructionsFor } from '../../tools/instructions.ts';
import { messageLines } from './message-lines.ts';
import { type Connection, createServer } from './server.ts';

/** The longest text that a tool takes, at three bytes a character, and some. `http.max_body_mb` can raise it. */
const MAX_MESSAGE_MB = 25;

/** Serves until the client has gone. */
export function serveOnStdio(core: Core, session: string | undefined): Promise<void> {
  let own = session === undefined ? undefined : { name: session };
  const defaultSession = (client = 'client'): { name: string } =>
    (own ??= { name: sessionNameFor(client, process.cwd()) });
  // The transport writes, and is told of the input's end. The reading is ours.
  const input = new Readable({ read() {} });
  const transport = new StdioServerTransport(input, process.stdout);
  const read = messageLines(Math.max(MAX_MESSAGE_MB, core.settings.http.max_body_mb) * MB, {
    onLine: (line) => {
      try {
        if (line.trim()) transport.onmessage?.(parseJSONRPCMessage(parseExact(line)));
      } catch (error) {
        transport.onerror?.(error as Error);
      }
      void collectAfter(line.length);
    },
    onRefused: (id, { message, nextStep, code }) => {
      const error = { code: ProtocolErrorCode.InvalidRequest, message: `${message} ${nextStep}`, data: { code } };
      process.stdout.write(`${JSON.stringify({ jsonrpc: '2.0', id, error })}\n`);
    },
  });
  process.stdin.on('data', read).once('end', () => input.push(null));
  const connection: Omit<Connection, 'era'> = {
    via: 'stdio',
    lasts: true,
    instructions: instructionsFor(core.profile(LOCAL)),
    senderOf: (_, client) => ({ profile: core.profile(LOCAL), defaultSession: defaultSession(client) }),
  };
  serveStdio(({ era }) => createServer(core, { ...connection, era }), {
    transport,
    onerror: (error) =>
      core.log.warn('A message from the client could not be handled.', { reason: error.message.slice(0, 300) }),
  });
  return new Promise((resolve) => {
    process.stdin
      .once('end', resolve)
      .once('close', resolve)
      .on('error', () => resolve());
    // The transport has closed.
    input.once('pause', resolve);
    process.stdout.on('error', () => resolve());
  });
}

/** The same for the same client in the same folder, so that it finds its files again. Stored sessions depend on this. */
function sessionNameFor(client: string, folder: string): string {
  const words = [client, basename(folder)].map((text) =>
    text
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join('-')
      .slice(0, 24),
  );
  return [...words, sha256(`${client}\n${folder}`).slice(0, 6)].filter(Boolean).join('-');
}
