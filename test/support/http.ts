import type { ChildProcess } from 'node:child_process';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { SSEClientTransport } from '@modelcontextprotocol/sdk/client/sse.js';
import { StreamableHTTPClientTransport as OlderHttpTransport } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { Agent, type ClientOptions } from './agent.ts';
import type { Env, Installation } from './installation.ts';

export const tokenOf = (principal: string) => `${principal}-token-0123456789`;
export const tokensOf = (...principals: string[]) => principals.map((name) => `${name}:${tokenOf(name)}`).join('\n');
export const bearer = (token: string) => ({ authorization: `Bearer ${token}` });

export function connectTo(
  origin: string,
  token: string,
  options: ClientOptions & { sse?: boolean } = {},
): Promise<Agent> {
  const Transport = options.sse
    ? SSEClientTransport
    : options.era === 'older'
      ? OlderHttpTransport
      : StreamableHTTPClientTransport;
  return Agent.over(
    new Transport(new URL(options.sse ? '/sse' : '/mcp', origin), { requestInit: { headers: bearer(token) } }),
    options,
  );
}

export class HttpServer {
  readonly process: ChildProcess;
  origin = '';
  stderr = '';

  private constructor(child: ChildProcess) {
    this.process = child;
  }

  static async start(
    installation: Installation,
    options: { mode?: string; port?: number; env?: Env } = {},
  ): Promise<HttpServer> {
    const child = installation.spawn(
      ['serve', '--mode', options.mode ?? 'http', '--port', `${options.port ?? 0}`],
      options.env,
    );
    const server = new HttpServer(child);
    server.origin = await new Promise((resolve, reject) => {
      child.once('close', () => reject(new Error(server.stderr)));
      child.stderr.on('data', (chunk) => {
        server.stderr += chunk;
        const origin = !server.origin && /"url":"(.*?)\/mcp"/.exec(server.stderr)?.[1];
        if (origin) resolve(origin);
      });
    });
    return server;
  }

  get port(): number {
    return Number(new URL(this.origin).port);
  }

  connect(principal: string, options?: Parameters<typeof connectTo>[2]): Promise<Agent> {
    return connectTo(this.origin, tokenOf(principal), options);
  }

  /** As that principal, or with no token. */
  fetch(principal: string | undefined, path: string, init: RequestInit = {}): Promise<Response> {
    const headers = { ...(principal && bearer(tokenOf(principal))), ...(init.headers as object) };
    return fetch(new URL(path, this.origin), { ...init, headers });
  }
}
