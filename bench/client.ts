import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import type { Client } from '@modelcontextprotocol/sdk/client/index.js';
import { ListToolsResultSchema } from '@modelcontextprotocol/sdk/types.js';
import { Agent, type Fields } from '../test/support/agent.ts';
import { type Env, PYMCP } from '../test/support/installation.ts';
import { benchInstallation } from './installation.ts';
import { check } from './measure.ts';

/** The same on every side of a comparison: printing costs more than a value does. */
export const ADDITION = 'print(1+1)';

export interface Peer {
  /** Has to succeed. Gives the structured result, with the text in `text`. */
  call: (name: string, args?: Fields) => Promise<Fields>;
  close: () => Promise<void>;
  pid: number;
}

/** Every server is driven by the same client: the SDK's older line, which is all that the other products speak. */
export async function connect(command: string, args: string[], env: Env, listOnly = false): Promise<Peer> {
  const transport = new StdioClientTransport({ command, args, env, stderr: 'ignore' });
  const { client } = await Agent.over(transport, {
    era: 'older',
  });
  // `listTools` also compiles a validator for each result, which is the client's time and not the server's.
  const older = client as unknown as Client;
  await (listOnly ? older.request({ method: 'tools/list' }, ListToolsResultSchema) : older.listTools());
  return {
    async call(name, given = {}) {
      const result = (await client.callTool({ name, arguments: given })) as Fields;
      check(!result.isError, result.content);
      return Object.assign(result.structuredContent ?? {}, { text: result.content[0].text });
    },
    close: () => client.close(),
    pid: transport.pid ?? 0,
  };
}

/** With the default policy, and the audit log on. */
export function pymcp(env: Env = {}, installation = benchInstallation()): Promise<Peer> {
  return connect(process.execPath, [PYMCP, 'serve'], { ...installation.env, ...env });
}

export function addition(peer: Peer, more: Fields = {}): () => Promise<void> {
  const args = { code: ADDITION, ...more };
  return async () => {
    const result = await peer.call('execute_python', args);
    check(result.stdout === '2\n', result);
  };
}
