import { Agent, type ClientRequest, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex, Transform } from 'node:stream';
import type { SecureContext } from 'node:tls';
import { messageOf } from '../base/errors.ts';
import { authorityOf, type Target } from './address-guard.ts';
import { HOP_BY_HOP, pairs, passAnswer } from './answer.ts';
import type { Broker } from './broker.ts';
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

/** An answer that may echo a secret has to be readable here, and whole. */
const HIDING = /^(accept-encoding|sec-websocket-extensions)$/i;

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
    let bodyCheck: Transform | undefined;
    try {
      ({ onward, bodyCheck } = this.#send(message, path, forms.length > 0, upgraded !== undefined));
    } catch (error) {
      return refuse(response, dialer.refusal(target, error));
    }
    const stop = (): void => void response.destroy();
    const [sent, received] = [dialer.meter(target, 'out', stop), dialer.meter(target, 'in', stop)];
    response.once('close', () => response.writableFinished || onward.destroy());
    onward.on('error', (error) => {
      if (bodyCheck?.errored) return;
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
        if (forms.length > 0) broker?.noteCookies(target, answer.headers['set-cookie']);
        passAnswer(answer, response, {
          forms,
          onData: received,
          onEcho: () => broker?.noteEcho(target),
          onDamage: () =>
            dialer.refusal(target, new Refused(502, `An answer of ${authorityOf(target)} was cut short or damaged.`)),
        });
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
    onward.once('close', () => message.unpipe().resume());
    bodyCheck?.on('error', (error) => (onward.destroy(), refuse(response, dialer.refusal(target, error))));
    message.on('data', sent);
    (bodyCheck ? message.pipe(bodyCheck) : message).pipe(onward);
  }

  #send(
    message: IncomingMessage,
    path: string,
    scrubbed: boolean,
    upgrades: boolean,
  ): { onward: ClientRequest; bodyCheck?: Transform } {
    const { target, trust, dialer, broker } = this.#options;
    const [method = 'GET', isTls] = [message.method, trust !== undefined];
    const own = pairs(message.rawHeaders).filter(
      ([name]) => !HOP_BY_HOP.test(name) && !(scrubbed && HIDING.test(name)),
    );
    const host = authorityOf(target).replace(isTls ? /:443$/ : /:80$/, '');
    const proxy = isTls ? undefined : dialer.proxyFor(target);
    const admitted = broker?.admit({ target, isTls, upgrades, method, path, headers: own });
    // A length or a range has to be of the bytes that the client gets.
    const mayBePacked =
      method !== 'HEAD' && !message.headers.range && /gzip/.test(message.headers['accept-encoding'] ?? '');
    const headers = [
      // It is the one that was checked, or it could pick another site at the same address.
      ['Host', host],
      ...(admitted?.headers ?? own),
      ...(scrubbed ? [['Accept-Encoding', mayBePacked ? 'gzip' : 'identity']] : []),
      ...(upgrades
        ? [
            ['Connection', 'Upgrade'],
            ['Upgrade', 'websocket'],
          ]
        : []),
      ...Object.entries(proxy?.headers ?? {}),
    ];
    const onward = request({
      agent: this.#agent,
      method,
      path: proxy ? `http://${host}${path}` : path,
      headers: headers.flat() as never,
    });
    return { onward, bodyCheck: admitted?.bodyCheck };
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
