import { lookup } from 'node:dns/promises';
import { createServer, type IncomingMessage, type OutgoingHttpHeaders, request, type ServerResponse } from 'node:http';
import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { messageOf } from '../base/errors.ts';
import { MB, shorten } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import type { HostRule } from '../policy/host-rules.ts';
import type { Policy } from '../policy/schema.ts';
import { mayConnect, parseTarget, rulesFor, type Target } from './address-guard.ts';

export interface EgressOptions {
  rules: HostRule[];
  limits: Pick<Policy['network'], 'max_connections' | 'max_mb'>;
  /** `refusal` is a sentence for the model. */
  onDecision: (target: string, refusal: string | undefined) => void;
}

const CONNECT_MS = 15_000;
const IDLE_MS = 300_000;
const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|host|expect)$/;

class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** One sandbox's HTTP proxy. It listens nowhere: connections come over the channel. */
export class Egress {
  readonly #options: EgressOptions;
  readonly #server = createServer({ requireHostHeader: false });
  #open = 0;
  #bytes = 0;

  constructor(options: EgressOptions) {
    this.#options = options;
    this.#server.on('connect', (message, client, head) => void this.#tunnel(message, client, head));
    this.#server.on('request', (message, response) => void this.#forward(message, response));
  }

  accept(connection: Duplex): void {
    this.#server.emit('connection', connection);
  }

  async #tunnel(message: IncomingMessage, client: Duplex, head: Buffer): Promise<void> {
    try {
      const upstream = await this.#dial(parseTarget(message.url ?? ''), client);
      client.write('HTTP/1.1 200 Connection established\r\n\r\n');
      client.unshift(head);
      // A client's stream closes only once it is read to its end, and an unpiped one is paused.
      upstream.on('error', () => client.destroy()).on('close', () => client.unpipe(upstream).resume().end());
      client
        .on('data', (chunk: Buffer) => this.#spend(chunk.length, upstream))
        .pipe(upstream)
        .pipe(client);
    } catch (error) {
      const body = `${messageOf(error)}\n`;
      const status = error instanceof Refused ? error.status : 502;
      client
        .resume()
        .end(`HTTP/1.1 ${status} Refused by pymcp\r\nContent-Length: ${Buffer.byteLength(body)}\r\n\r\n${body}`);
    }
  }

  async #forward(message: IncomingMessage, response: ServerResponse): Promise<void> {
    const fail = (error: unknown): void => {
      if (response.headersSent) return void response.destroy();
      response.writeHead(error instanceof Refused ? error.status : 502, {
        'content-type': 'text/plain',
        connection: 'close',
      });
      response.end(`${messageOf(error)}\n`);
    };
    try {
      const url = URL.canParse(message.url ?? '') ? new URL(message.url ?? '') : undefined;
      const upstream = await this.#dial(
        url?.protocol === 'http:' ? parseTarget(`${url.hostname}:${url.port || 80}`) : undefined,
        response,
      );
      // The Host header is the one that was checked, or it could pick another site at the same address.
      const headers = { ...endToEnd(message), host: url?.host, connection: 'close' };
      const onward = request({
        createConnection: () => upstream,
        method: message.method,
        path: `${url?.pathname}${url?.search}`,
        headers,
      });
      onward.on('error', fail).on('response', (answer) => {
        try {
          response.writeHead(answer.statusCode ?? 502, endToEnd(answer));
          answer.on('error', fail).pipe(response);
        } catch (error) {
          fail(error);
        }
      });
      onward.once('close', () => message.unpipe(onward).resume());
      this.#spend((message.url ?? '').length + message.rawHeaders.join('').length, upstream);
      message.on('data', (chunk: Buffer) => this.#spend(chunk.length, upstream)).pipe(onward);
    } catch (error) {
      fail(error);
    }
  }

  async #dial(target: Target | undefined, client: Duplex | ServerResponse): Promise<Socket> {
    if (!target) throw new Refused(400, 'The proxy takes an absolute http URL, or CONNECT with host:port.');
    const name = `${isIP(target.host) === 6 ? `[${target.host}]` : target.host}:${target.port}`;
    this.#open++;
    let socket: Socket;
    try {
      socket = await connectToAny(await this.#addresses(target, name), target.port);
    } catch (error) {
      this.#open--;
      const why =
        error instanceof Refused
          ? error.message
          : `${name} is allowed, but the host could not reach it: ${messageOf(error)}.`;
      this.#options.onDecision(name, why);
      throw new Refused(error instanceof Refused ? error.status : 502, why);
    }
    this.#options.onDecision(name, undefined);
    socket.once('close', () => this.#open--).setTimeout(IDLE_MS, () => socket.destroy());
    socket.pause().on('data', (chunk) => this.#spend(chunk.length, socket));
    socket.resume();
    client.once('close', () => socket.destroy());
    if (client.destroyed) socket.destroy();
    return socket;
  }

  /** The addresses that were checked are the ones connected to, so a second answer from DNS changes nothing. */
  async #addresses(target: Target, name: string): Promise<string[]> {
    const { rules, limits } = this.#options;
    const matching = rulesFor(rules, target);
    if (matching.length === 0) {
      throw new Refused(
        403,
        `The sandbox may not reach ${shorten(name, 200)}. The operator can allow it in PYMCP_ALLOW_HOSTS.`,
      );
    }
    if (this.#open > limits.max_connections) {
      throw new Refused(
        429,
        `${name} was refused: a session may have ${limits.max_connections} connections open (network.max_connections).`,
      );
    }
    if (this.#bytes > limits.max_mb * MB) throw new Refused(429, this.#spent());
    const found = isIP(target.host)
      ? [target.host]
      : (await lookup(target.host, { all: true })).map(({ address }) => address);
    const allowed = found.filter((address) => mayConnect(matching, address));
    if (allowed.length > 0) return allowed;
    throw new Refused(
      403,
      `${name} resolves to an address that is not public. The operator can allow its range in PYMCP_ALLOW_HOSTS, as ${name}@CIDR.`,
    );
  }

  #spend(bytes: number, socket: Socket): void {
    this.#bytes += bytes;
    if (this.#bytes <= this.#options.limits.max_mb * MB || socket.destroyed) return;
    this.#options.onDecision(`${socket.remoteAddress}:${socket.remotePort}`, this.#spent());
    socket.destroy(new Error(this.#spent()));
  }

  #spent(): string {
    return `The sandbox has used its ${this.#options.limits.max_mb} MB of network traffic (network.max_mb).`;
  }
}

function endToEnd(message: IncomingMessage): OutgoingHttpHeaders {
  return Object.fromEntries(Object.entries(message.headers).filter(([name]) => !HOP_BY_HOP.test(name)));
}

async function connectToAny([host, ...others]: string[], port: number): Promise<Socket> {
  try {
    return await new Promise<Socket>((resolve, reject) => {
      const socket = connect({ host, port, noDelay: true }).on('error', ignore).once('error', reject);
      const timer = setTimeout(() => socket.destroy(new Error('no answer in time')), CONNECT_MS);
      socket
        .once('close', () => clearTimeout(timer))
        .once('connect', () => {
          clearTimeout(timer);
          resolve(socket);
        });
    });
  } catch (error) {
    if (others.length === 0) throw error;
    return connectToAny(others, port);
  }
}
