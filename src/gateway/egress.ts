import { once } from 'node:events';
import { createServer, type IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { type SecureContext, TLSSocket } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { ignore } from '../base/waiting.ts';
import { normalHost } from '../policy/host-rules.ts';
import type { Profile } from '../policy/profile.ts';
import { authorityOf, parseTarget, rulesFor, type Target } from './address-guard.ts';
import type { Authority } from './authority.ts';
import type { Broker } from './broker.ts';
import { Dialer, type DialerOptions, Refused } from './dialer.ts';
import { Forwarder, refuse } from './forwarder.ts';
import { join } from './sockets.ts';

export type NetworkRules = Pick<Profile, 'hosts' | 'openHosts' | 'mayRequest' | 'secrets'>;

export interface EgressOptions extends DialerOptions {
  rules: () => NetworkRules;
  /** `trust` verifies the hosts of secrets. */
  secrets?: { broker: Broker; authority: () => Promise<Authority>; trust: () => SecureContext };
}

const TLS_HANDSHAKE = 0x16;
const USAGE = 'The proxy takes an absolute http URL, or CONNECT with host:port.';

/** One sandbox's way out: an HTTP proxy, and plain connections. It listens nowhere, as they come over the channel. */
export class Egress {
  readonly #secrets: EgressOptions['secrets'];
  readonly #rules: EgressOptions['rules'];
  readonly #dialer: Dialer;
  /** What is under way, each with the rules that it began under. */
  readonly #underWay = new Map<Duplex | ServerResponse, { target: Target; terms: object }>();
  readonly #server = createServer({ requireHostHeader: false, keepAliveTimeout: 0 });
  /** By the client's connection. One that was `opened` leads to its target alone. */
  readonly #forwarders = new WeakMap<Duplex, Forwarder>();
  readonly #opened = new WeakSet<Duplex>();

  constructor(options: EgressOptions) {
    this.#secrets = options.secrets;
    this.#rules = options.rules;
    this.#dialer = new Dialer(options);
    this.#server.on('request', (message, response) => this.#forward(message, response));
    this.#server.on('connect', (message, client, head) => {
      client.on('error', ignore).unshift(head);
      const target = this.#opened.has(client) ? undefined : parseTarget(message.url ?? '');
      this.#carry(client, target, 'HTTP/1.1 200 Connection established\r\n\r\n').catch((error: unknown) =>
        refuse(answerOn(client, message), error),
      );
    });
    this.#server.on('upgrade', (message, client, head) => {
      const { upgrade, 'content-length': length, 'transfer-encoding': coding } = message.headers;
      client.on('error', ignore).unshift(head);
      if (upgrade?.toLowerCase() === 'websocket' && !length && !coding)
        this.#forward(message, answerOn(client, message), client);
      else refuse(answerOn(client, message), new Refused(400, 'The only upgrade that is passed on is to a WebSocket.'));
    });
  }

  /** A client of the proxy. */
  accept(connection: Duplex): void {
    this.#server.emit('connection', connection);
  }

  /** A client that takes the connection for one to `host:port` itself. */
  acceptFor(authority: string, connection: Duplex): void {
    this.#carry(connection, parseTarget(authority), '').catch(() => connection.destroy());
  }

  /** Call it when the rules have changed. It ends each connection whose target is no longer allowed in the same way. */
  review(): void {
    for (const [client, { target, terms }] of this.#underWay) {
      if (isDeepStrictEqual(terms, this.#termsFor(target))) continue;
      const why = `A connection to ${authorityOf(target)} was closed, as the access to that host has ended or changed.`;
      this.#dialer.refusal(target, new Refused(403, why));
      this.#underWay.delete(client);
      client.destroy();
    }
  }

  #termsFor(target: Target): object {
    const { hosts, openHosts, secrets } = this.#rules();
    return {
      isOpen: rulesFor(openHosts, target).length > 0,
      ranges: new Set(rulesFor(hosts, target).flatMap(({ range }) => (range ? JSON.stringify(range) : []))),
      secrets: secrets.filter(({ rules }) => rulesFor(rules, target).length > 0),
    };
  }

  #track(client: Duplex | ServerResponse, target: Target): void {
    if (client.destroyed) return;
    this.#underWay.set(client, { target, terms: this.#termsFor(target) });
    client.once('close', () => this.#underWay.delete(client));
  }

  async #carry(client: Duplex, target: Target | undefined, greeting: string): Promise<void> {
    if (!target) throw new Refused(400, USAGE);
    this.#track(client, target);
    if (this.#secrets?.broker.bindingsFor(target).length) {
      if (greeting) client.write(greeting);
      return this.#open(client, target, this.#secrets).catch(() => void client.destroy());
    }
    const upstream = await this.#dialer.dial(target);
    const stop = (): void => void upstream.destroy(new Error('No traffic is left.'));
    if (greeting) client.write(greeting);
    join(
      client.on('data', this.#dialer.meter(target, 'out', stop)),
      upstream.on('data', this.#dialer.meter(target, 'in', stop)),
    );
  }

  /** Reads the requests of a connection to a host that has a secret. No byte of it is ever passed on unread. */
  async #open(
    client: Duplex,
    target: Target,
    { broker, authority, trust }: NonNullable<EgressOptions['secrets']>,
  ): Promise<void> {
    if (client.readableLength === 0) await once(client, 'readable');
    const first = client.read() as Buffer | null;
    if (!first) return void client.end();
    client.unshift(first);
    const isTls = first[0] === TLS_HANDSHAKE;
    const secureContext = isTls ? await (await authority()).contextFor(target.host) : undefined;
    if (client.destroyed) return;
    const inner = isTls
      ? new TLSSocket(client as Socket, { isServer: true, secureContext, ALPNProtocols: ['http/1.1'] })
      : client;
    const forwarder = new Forwarder({ target, trust: isTls ? trust() : undefined, dialer: this.#dialer, broker });
    this.#forwarders.set(inner, forwarder);
    this.#opened.add(inner);
    client.once('close', () => (forwarder.close(), inner.destroy()));
    this.accept(inner.on('error', ignore));
    inner.resume();
  }

  #forward(message: IncomingMessage, response: ServerResponse, upgraded?: Duplex): void {
    const { socket: client, url: asked = '' } = message;
    const earlier = this.#forwarders.get(client);
    if (earlier && this.#opened.has(client)) {
      if (asked.startsWith('/') && namesOnly(message, earlier.target))
        return earlier.forward(message, asked, response, upgraded);
      const why = `A request to ${authorityOf(earlier.target)} was refused, as it names another host.`;
      return refuse(response, this.#dialer.refusal(earlier.target, new Refused(421, why)));
    }
    const url = URL.canParse(asked) ? new URL(asked) : undefined;
    const target = url?.protocol === 'http:' ? parseTarget(`${url.hostname}:${url.port || 80}`) : undefined;
    if (!url || !target) return refuse(response, new Refused(400, USAGE));
    this.#track(upgraded ?? response, target);
    // A client keeps one connection to a proxy for all hosts, so nothing is kept for it.
    const forwarder = new Forwarder({ target, dialer: this.#dialer, broker: this.#secrets?.broker });
    response.once('close', () => forwarder.close());
    forwarder.forward(message, url.pathname + url.search, response, upgraded);
  }
}

/** Whether the name that TLS asked for and the Host header are the target's. */
function namesOnly({ socket, headers: { host } }: IncomingMessage, target: Target): boolean {
  const { servername } = socket as { servername?: string | false };
  const [, name = '', port = target.port] = /^(.*?)(?::(\d+))?$/.exec(host ?? authorityOf(target)) ?? [];
  return Number(port) === target.port && [name, servername || name].every((each) => normalHost(each) === target.host);
}

/** For a connection that the server has let go of. It closes after the answer. */
function answerOn(client: Duplex, message: IncomingMessage): ServerResponse {
  const response = new ServerResponse(message);
  response.shouldKeepAlive = false;
  response.assignSocket(client as Socket);
  client.on('drain', () => response.emit('drain'));
  return response.once('finish', () => client.resume().end());
}
