import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import { headerFor, type Visitor } from './visitor.ts';

const ASK_MS = 3000;

/** The servers that share a state folder, as one visitor reaches them. This one is reached like any other. */
export class Servers {
  readonly #core: Core;
  readonly #visitor: Visitor;

  constructor(core: Core, visitor: Visitor) {
    this.#core = core;
    this.#visitor = visitor;
  }

  /** The lists of all that answer, joined. */
  async askAll<T>(path: string): Promise<T[]> {
    const ask = async (socketPath: string): Promise<T[]> => {
      const [answer] = (await once(
        this.#request(socketPath, 'GET', path, {}, AbortSignal.timeout(ASK_MS)).end(),
        'response',
      )) as [IncomingMessage];
      return ((await json(answer)) as { items?: T[] }).items ?? [];
    };
    const sockets = [...(await this.#core.controlSockets()).values()];
    return (await Promise.all(sockets.map((socket) => ask(socket).catch(() => [])))).flat();
  }

  /** The one that holds it, or else the one that last did: its client is the likeliest to come back. */
  async serverFor(owner: string, session: string): Promise<string> {
    const holder = await (await this.#core.directory()).holderOf(owner, session);
    if (holder) return holder;
    const calls =
      owner === this.#visitor.principal
        ? await this.askAll<{ id: string; time: number }>(`/console/timeline/${session}?limit=1`)
        : [];
    return serverOf(calls.sort((a, b) => b.time - a.time)[0]?.id ?? this.#core.id);
  }

  async passOn(server: string, path: string, incoming: IncomingMessage, outgoing: ServerResponse): Promise<void> {
    const socket = (await this.#core.controlSockets()).get(server);
    if (!socket)
      throw new PymcpError(
        'not_found',
        'The server that had this request or session has stopped.',
        'No step is needed.',
      );
    const { accept = '*/*', 'content-length': length } = incoming.headers;
    const passed = { accept, ...(length && { 'content-length': length }) };
    const onward = this.#request(socket, incoming.method ?? 'GET', path, passed);
    outgoing.once('close', () => onward.destroy());
    incoming.pipe(onward);
    const [answer] = (await once(onward, 'response')) as [IncomingMessage];
    const { connection: _, ...headers } = answer.headers;
    // The rest of an upload that was refused is read and dropped, so that the browser gets to see why.
    incoming.unpipe(onward).resume();
    await pipeline(
      answer,
      outgoing.writeHead(answer.statusCode ?? 502, { 'cache-control': 'no-store', ...headers }),
    ).catch(ignore);
  }

  #request(socketPath: string, method: string, path: string, headers: object, signal?: AbortSignal): ClientRequest {
    return request({
      socketPath,
      method,
      path,
      signal,
      agent: false,
      headers: { ...headers, ...headerFor(this.#visitor) },
    }).on('error', ignore);
  }
}

/** The id of a call or a request begins with its server's. */
export function serverOf(id: string): string {
  return id.split('-')[0] ?? '';
}
