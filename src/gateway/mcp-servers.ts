import { isDeepStrictEqual } from 'node:util';
import type { Tool } from '@modelcontextprotocol/client';
import { messageOf, PymcpError } from '../base/errors.ts';
import { matchesWildcard, shorten } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import type { Profiles } from '../policy/profiles.ts';
import type { McpServer } from '../policy/server-credentials.ts';
import type { Settings } from '../policy/settings.ts';
import type { Log } from '../telemetry/log.ts';
import { Secrets } from '../telemetry/secrets.ts';
import { type Fetch, fetchOf } from './fetch.ts';
import { McpConnection, type ToolResult } from './mcp-connection.ts';

/** One server as one principal has it. */
export interface ServerHandle {
  name: string;
  policy: McpServer;
  principal: string;
}

export const isAllowed = ({ tools }: McpServer, name: string): boolean =>
  tools.some((each) => matchesWildcard(each, name));
export const isReadOnly = ({ read_only }: McpServer, name: string): boolean =>
  read_only.some((each) => matchesWildcard(each, name));

/** The operator's other MCP servers. No two principals share a connection, and so no process. */
export class McpServers {
  /** The servers' credentials, for whatever goes to a sandbox. */
  readonly masks = new Secrets();
  readonly #settings: Settings;
  readonly #log: Log;
  readonly #fetch: Fetch;
  readonly #profiles: Profiles;
  readonly #connections = new Map<string, { server: ServerHandle; connection: McpConnection }>();

  constructor(settings: Settings, profiles: Profiles, log: Log) {
    this.#settings = settings;
    this.#profiles = profiles;
    this.#log = log;
    this.#fetch = fetchOf(settings);
    this.followPolicy();
  }

  /** Ends each connection that the policy has changed or taken away, with the calls that it carries. */
  followPolicy(): void {
    for (const { credentials } of Object.values(this.#settings.mcp_servers))
      for (const each of credentials) this.masks.addWhole(each);
    for (const [key, { server, connection }] of this.#connections) {
      if (this.#isCurrent(server)) continue;
      this.#connections.delete(key);
      connection.close().catch(ignore);
    }
  }

  /** Those that may be used. */
  tools(server: ServerHandle): Promise<Tool[]> {
    return this.#using(server, async (connection) =>
      (await connection.tools()).filter(({ name }) => isAllowed(server.policy, name)),
    );
  }

  async call(
    server: ServerHandle,
    name: string,
    args: Record<string, unknown>,
    signal: AbortSignal,
  ): Promise<ToolResult> {
    const tool = (await this.tools(server)).find((each) => each.name === name);
    if (!tool) throw new PymcpError('not_found', `${server.name} has no tool ${name}.`);
    return this.#using(server, (connection) => connection.call(tool, args, signal));
  }

  async close(): Promise<void> {
    await Promise.all([...this.#connections.values()].map(({ connection }) => connection.close()));
  }

  #isCurrent({ name, policy, principal }: ServerHandle): boolean {
    const isGranted = this.#profiles.of(principal).mcpServers.includes(name);
    return isGranted && isDeepStrictEqual(policy, this.#settings.mcp_servers[name]);
  }

  async #using<T>(server: ServerHandle, use: (connection: McpConnection) => Promise<T>): Promise<T> {
    const { name, policy, principal } = server;
    const requireCurrent = (): void => {
      if (!this.#isCurrent(server))
        throw new PymcpError('forbidden', `The call was ended, as the policy for the MCP server ${name} has changed.`);
    };
    requireCurrent();
    const key = `${name} ${principal}`;
    const earlier = this.#connections.get(key)?.connection;
    const connection =
      earlier && !earlier.failed
        ? earlier
        : new McpConnection(policy, this.#fetch, this.#settings.sessions.idle_secs * 1000);
    this.#connections.set(key, { server, connection });
    try {
      return await use(connection);
    } catch (error) {
      requireCurrent();
      const reason = shorten(this.masks.mask(messageOf(error)), 2000);
      if (!connection.failed) throw new PymcpError('invalid_argument', reason);
      this.#log.warn('An MCP server failed, and is started again for its next call.', {
        name,
        reason,
        stderr: connection.stderr,
      });
      const timedOut = /timed out/i.test(reason) && `no answer in ${policy.timeout_secs} s (timeout_secs)`;
      throw new PymcpError(
        'io_error',
        `The MCP server ${name} failed: ${timedOut || reason}. The next call connects anew.`,
      );
    }
  }
}
