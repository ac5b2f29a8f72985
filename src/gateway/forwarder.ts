import { Agent, type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex, Readable, Transform } from 'node:stream';
import type { SecureContext } from 'node:tls';
import { constants, createBrotliDecompress, createUnzip } from 'node:zlib';
import { messageOf } from '../base/errors.ts';
import { ignore } from '../base/waiting.ts';
import { authorityOf, type Target } from './address-guard.ts';
import type { Broker, Header } from './broker.ts';
import { type Dialer, Refused } from './dialer.ts';
import { scrub, scrubbing } from './scrubber.ts';
import { join, secured } from './sockets.ts';

export interface ForwarderOptions {
  target: Target;
  /** For a connection whose TLS is opened. */
  trust?: SecureContext;
  dialer: Dialer;
  broker?: Broker;
}

const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|host|expect)$/i;
/** An answer that may echo a secret has to be readable here, and whole. */
const HIDING = /^(accept-encoding|sec-websocket-extensions)$/i;
const DECODERS: Record<string, () => Transform> = {
  gzip: () => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH }),
  deflate: () => createUnzip({ finishFlush: constants.Z_SYNC_FLUSH }),
  br: () => createBrotliDecompress({ finishFlush: constants.BROTLI_OPERATION_FLUSH }),
};

/** Sends one client connection's requests on to one target, over a connection that is kept alive as long. */
export class Forwarder {
  readonly target: Target;
  readonly #options: ForwarderOptions;
  readonly #agent = new Agent({ keepAlive: true, maxSockets: 1 });
  #closed = false;

  constructor(options: ForwarderOptions) {
    this.target = options.target;
    this.#options = options;
    Object.assign(this.#agent, {
      createConnection: (_: unknown, done: (error: unknown, socket?: Socket) => void) =>
        void this.#connect().then((socket) => done(null, socket), done),
    });
  }

  close(): void {
    this.#closed = true;
    this.#agent.destroy();
  }

  /** `upgraded` is the client's connection, if it asks for a WebSocket. */
  forward(message: IncomingMessage, path: string, response: ServerResponse, upgraded?: Duplex): void {
    const { target, dialer, broker } = this.#options;
    const forms = broker?.formsFor(target) ?? [];
    let onward: ClientRequest;
    try {
      onward = this.#send(message, path, forms.length > 0, upgraded !== undefined);
    } catch (error) {
      return refuse(response, dialer.refusal(target, error));
    }
    const stop = (): void => void response.destroy();
    const [sent, received] = [dialer.meter(target, 'out', stop), dialer.meter(target, 'in', stop)];
    response.once('close', () => response.writableFinished || onward.destroy());
    onward.on('error', (error) => {
      // A client that finds a kept connection closed knows whether it may try again.
      if (onward.reusedSocket || response.destroyed) response.destroy();
      else
        refuse(
          response,
          error instanceof Refused ? error : new Refused(502, `${authorityOf(target)} gave no proper answer.`),
        );
    });
    onward.on('socket', () => sent({ length: path.length + message.rawHeaders.join('').length }));
    onward.on('response', (answer) => {
      try {
        passAnswer(answer, response, forms, received);
      } catch (error) {
        answer.destroy();
        refuse(response, dialer.refusal(target, error));
      }
    });
    if (upgraded)
      onward.on('upgrade', (answer, upstream, head) => {
        const lines = pairs(answer.rawHeaders).map((header) => `${header.join(': ')}\r\n`);
        upgraded.write(
          scrub(Buffer.from(`HTTP/1.1 101 Switching Protocols\r\n${lines.join('')}\r\n`, 'latin1'), forms),
        );
        upstream.unshift(head);
        join(upgraded.on('data', sent), upstream, upstream.on('data', received).pipe(scrubbing(forms)));
      });
    onward.once('close', () => message.unpipe(onward).resume());
    message.on('data', sent).pipe(onward);
  }

  #send(message: IncomingMessage, path: string, scrubbed: boolean, upgrades: boolean): ClientRequest {
    const { target, trust, dialer, broker } = this.#options;
    const [method = 'GET', isTls] = [message.method, trust !== undefined];
    const own = pairs(message.rawHeaders).filter(
      ([name]) => !HOP_BY_HOP.test(name) && !(scrubbed && HIDING.test(name)),
    );
    const host = authorityOf(target).replace(isTls ? /:443$/ : /:80$/, '');
    const proxy = isTls ? undefined : dialer.proxyFor(target);
    const headers = [
      // It is the one that was checked, or it could pick another site at the same address.
      ['Host', host],
      ...(broker?.headersFor({ target, isTls, method, path, headers: own }) ?? own),
      ...(scrubbed
        ? [['Accept-Encoding', /gzip/.test(message.headers['accept-encoding'] ?? '') ? 'gzip' : 'identity']]
        : []),
      ...(upgrades
        ? [
            ['Connection', 'Upgrade'],
            ['Upgrade', 'websocket'],
          ]
        : []),
      ...Object.entries(proxy?.headers ?? {}),
    ];
    return request({
      agent: this.#agent,
      method,
      path: proxy ? `http://${host}${path}` : path,
      headers: headers.flat() as never,
    });
  }

  async #connect(): Promise<Socket> {
    const { target, trust, dialer } = this.#options;
    const plain = await dialer.dial(target, { plainHttp: !trust });
    const socket = trust
      ? await secured(plain, target.host, trust).catch((error: unknown) => {
          plain.destroy();
          throw dialer.refusal(target, error);
        })
      : plain;
    return this.#closed ? socket.destroy() : socket;
  }
}

export function refuse(response: ServerResponse, error: unknown): void {
  if (response.headersSent) return void response.destroy();
  response.writeHead(error instanceof Refused ? error.status : 502, {
    'content-type': 'text/plain',
    connection: 'close',
  });
  response.end(`${messageOf(error)}\n`);
}

function passAnswer(
  answer: IncomingMessage,
  response: ServerResponse,
  forms: Buffer[],
  count: (chunk: Buffer) => void,
): void {
  const clean = (text: string): string => scrub(Buffer.from(text, 'latin1'), forms).toString('latin1');
  const codings =
    `${answer.headers['content-encoding'] ?? ''},${answer.headers['transfer-encoding'] ?? ''}`.toLowerCase();
  const packed = forms.length > 0 ? codings.split(/[\s,]+/).filter((each) => !/^(identity|chunked|)$/.test(each)) : [];
  if (packed.length > 2 || !packed.every((each) => Object.hasOwn(DECODERS, each)))
    throw new Error('its answer is compressed in a way that cannot be searched for the secret');
  const dropped = packed.length > 0 ? /^(transfer-encoding|content-(encoding|length))$/i : /^transfer-encoding$/i;
  const headers = pairs(answer.rawHeaders).filter(([name]) => !HOP_BY_HOP.test(name) && !dropped.test(name));
  response.sendDate = false;
  response.writeHead(answer.statusCode ?? 502, clean(answer.statusMessage ?? ''), headers.flat().map(clean));
  // The first event of a stream may be long in coming.
  if (answer.headers['content-length'] === undefined) response.flushHeaders();
  const steps = [
    ...packed.reverse().flatMap((each) => DECODERS[each]?.() ?? []),
    ...(forms.length > 0 ? [scrubbing(forms)] : []),
  ];
  // `pipeline` costs too much for a small answer. A response that ends early stops the request by itself.
  for (const stream of [answer, ...steps]) stream.on('error', () => response.destroy());
  steps
    .reduce<Readable>((source, step) => source.pipe(step), answer)
    .on('data', count)
    .pipe(response.on('error', ignore));
}

function pairs(raw: string[]): Header[] {
  return raw.flatMap((name, at): Header[] => (at % 2 === 0 ? [[name, raw[at + 1] ?? '']] : []));
}
