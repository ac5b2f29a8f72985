import {
  Client,
  ProtocolError,
  StreamableHTTPClientTransport,
  type Tool,
  type Transport,
} from '@modelcontextprotocol/client';
import { getDefaultEnvironment, StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { mapLeaves, marked, unmarked, unmarkIntegers } from '../base/big-integers.ts';
import { version } from '../base/package.ts';
import { formatBytes, MB } from '../base/text.ts';
import { ignore, once } from '../base/waiting.ts';
import type { McpServer } from '../policy/server-credentials.ts';
import { keepIntegers, markingLines, resultValidator } from './exact-transport.ts';
import type { Fetch } from './fetch.ts';

export type ToolResult = Awaited<ReturnType<Client['callTool']>>;

const ALIVE_MS = 2000;

/** One run of a stdio server, or one session with an HTTP server. Once it has failed, it takes no new request. */
export class McpConnection {
  tools = this.#listing();
  failed = false;
  /** The end of what it wrote to stderr. */
  stderr = '';
  readonly #server: McpServer;
  readonly #client = new Client(
    { name: 'pymcp', version },
    {
      versionNegotiation: { mode: 'auto' },
      jsonSchemaValidator: resultValidator(),
      listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: () => (this.tools = this.#listing()) } },
    },
  );
  readonly #connected: Promise<void>;
  readonly #transport: Transport;
  readonly #idle: NodeJS.Timeout;
  #requests = 0;
  #tooLarge = false;

  constructor(server: McpServer, fetch: Fetch, idleMs: number) {
    this.#server = server;
    this.#transport = server.url ? this.#overHttp(server.url, fetch) : this.#overStdio();
    this.#client.onclose = () => (this.failed = true);
    this.#connected = this.#client.connect(this.#transport, { timeout: Math.max(30, server.timeout_secs) * 1000 });
    this.#connected.catch(() => this.close());
    this.#idle = setTimeout(() => void (this.#requests === 0 && this.close()), idleMs).unref();
  }

  async call(tool: Tool, args: Record<string, unknown>, signal: AbortSignal): Promise<ToolResult> {
    const params = { name: tool.name, arguments: mapLeaves(args, marked) };
    return mapLeaves(await this.#request((options) => this.#client.callTool(params, options), signal), unmarked);
  }

  /** Asks once. It is replaced when the server says that its tools have changed. */
  #listing(): () => Promise<Tool[]> {
    return once(() =>
      this.#request(
        async (options) => (await this.#client.listTools(undefined, { ...options, cacheMode: 'refresh' })).tools,
      ),
    );
  }

  async close(): Promise<void> {
    this.failed = true;
    clearTimeout(this.#idle);
    await Promise.all([this.#client.close(), this.#transport.close()]).catch(ignore);
  }

  /** A failure that is not the server's own answer ends the connection, once its other requests have ended. */
  async #request<T>(
    send: (options: { timeout: number; signal?: AbortSignal }) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    this.#requests++;
    try {
      await this.#connected;
      return await send({ timeout: this.#server.timeout_secs * 1000, signal });
    } catch (error) {
      if (signal?.aborted) this.#checkAlive();
      this.failed ||= !(error instanceof ProtocolError) && !signal?.aborted;
      throw this.#tooLarge
        ? new Error(`its answer is larger than ${formatBytes(this.#server.max_mb * MB)} (max_mb)`)
        : error;
    } finally {
      this.#idle.refresh();
      if (--this.#requests === 0 && this.failed) void this.close();
    }
  }

  /** A caller that gives up before the server's time is over may be leaving it hung. */
  #checkAlive(): void {
    this.#request(() => this.#client.request({ method: 'tools/list' }, { timeout: ALIVE_MS })).catch(ignore);
  }

  #overStdio(): Transport {
    const { command: [command = '', ...args] = [], env, folder: cwd, max_mb } = this.#server;
    const options = { command, args, cwd, env: { ...getDefaultEnvironment(), ...env }, maxBufferSize: max_mb * MB };
    const transport = new StdioClientTransport({ ...options, stderr: 'pipe' });
    keepIntegers(transport, max_mb * MB, () => (this.#tooLarge = true));
    transport.stderr?.on('data', (chunk: Buffer) => (this.stderr = (this.stderr + chunk.toString()).slice(-2000)));
    return transport;
  }

  #overHttp(url: string, fetch: Fetch): Transport {
    const { headers, max_mb } = this.#server;
    const bounded: Fetch = async (address, init) => {
      // A redirect would take the operator's headers elsewhere.
      const body = typeof init?.body === 'string' ? unmarkIntegers(init.body) : init?.body;
      const response = await fetch(address, { ...init, body, redirect: 'manual' });
      let left = max_mb * MB;
      const mark = markingLines(left);
      const counting = new TransformStream<Uint8Array, Uint8Array>({
        transform: (chunk, next) => {
          if ((left -= chunk.length) >= 0) return next.enqueue(mark(chunk));
          this.#tooLarge = true;
          void this.close();
          next.terminate();
        },
        flush: (next) => next.enqueue(mark()),
      });
      return new Response(response.body?.pipeThrough(counting), {
        status: response.status,
        headers: [...response.headers],
      });
    };
    return new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers }, fetch: bounded });
  }
}
