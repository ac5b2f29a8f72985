import { basename } from 'node:path';
import { StdioServerTransport, serveStdio } from '@modelcontextprotocol/server/stdio';
import { MB, sha256 } from '../base/text.ts';
import { LOCAL } from '../policy/profile.ts';
import type { Runtime } from '../runtime/runtime.ts';
import { createServer } from './server.ts';

// Well above the largest arguments, so that too large a one is refused and does not end the connection.
const MAX_MESSAGE_BYTES = 128 * MB;

/** Serves until the client has gone. */
export function serveOnStdio(runtime: Runtime, session: string | undefined): Promise<void> {
  let own = session === undefined ? undefined : { name: session };
  const defaultSession = (client = 'client'): { name: string } =>
    (own ??= { name: sessionNameFor(client, process.cwd()) });
  const transport = new StdioServerTransport(process.stdin, process.stdout, { maxBufferSize: MAX_MESSAGE_BYTES });
  serveStdio(
    ({ era }) => createServer(runtime, { era, profile: runtime.profile(LOCAL), via: 'stdio', defaultSession }),
    {
      transport,
      onerror: (error) =>
        runtime.log.warn('A message from the client could not be handled.', { reason: error.message.slice(0, 300) }),
    },
  );
  return new Promise((resolve) => {
    process.stdin.once('end', resolve).once('close', resolve).once('pause', resolve);
    process.stdout.on('error', () => resolve());
  });
}

/** The same for the same client in the same folder, so that it finds its files again. Stored sessions depend on this. */
export function sessionNameFor(client: string, folder: string): string {
  const words = [client, basename(folder)].map((text) =>
    text
      .toLowerCase()
      .match(/[a-z0-9]+/g)
      ?.join('-')
      .slice(0, 24),
  );
  return [...words, sha256(`${client}\n${folder}`).slice(0, 6)].filter(Boolean).join('-');
}
