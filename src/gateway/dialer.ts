import { lookup } from 'node:dns/promises';
import { isIP, type Socket } from 'node:net';
import { messageOf } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import type { Profile } from '../policy/profile.ts';
import type { Policy } from '../policy/schema.ts';
import { authorityOf, mayConnect, rulesFor, type Target } from './address-guard.ts';
import type { CompanyProxy } from './company-proxy.ts';
import { notAllowed } from './requestable.ts';
import { connectToAny } from './sockets.ts';

export interface DialerOptions {
  /** As they are now. */
  rules: () => Pick<Profile, 'hosts' | 'mayRequest'>;
  limits: Pick<Policy['network'], 'max_connections' | 'max_mb'>;
  proxy?: CompanyProxy;
  /** `refusal` is a sentence for the model. */
  onDecision: (target: string, refusal: string | undefined) => void;
  /** For each connection, and whenever code sends on one. */
  onReached?: (target: string) => void;
}

/** The message is for code and the model. */
export class Refused extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Makes one sandbox's connections, within its policy and its limits. */
export class Dialer {
  readonly #options: DialerOptions;
  #open = 0;
  #bytes = 0;

  constructor(options: DialerOptions) {
    this.#options = options;
  }

  proxyFor(target: Target): CompanyProxy | undefined {
    return this.#options.proxy?.carries(target) ? this.#options.proxy : undefined;
  }

  /** For `plainHttp` a proxy is not asked for a tunnel, which most allow only to port 443. */
  async dial(target: Target, { plainHttp = false } = {}): Promise<Socket> {
    const proxy = this.proxyFor(target);
    this.#open++;
    try {
      const addresses = await this.#addresses(target, proxy !== undefined);
      const socket = await (proxy?.connect(plainHttp ? undefined : target) ?? connectToAny(addresses, target.port));
      this.#options.onDecision(authorityOf(target), undefined);
      this.#options.onReached?.(authorityOf(target));
      return socket.once('close', () => this.#open--);
    } catch (error) {
      this.#open--;
      throw this.refusal(target, error);
    }
  }

  /** Tells the model and the audit log. */
  refusal(target: Target, error: unknown): Refused {
    const name = authorityOf(target);
    const refused =
      error instanceof Refused
        ? error
        : new Refused(502, `${name} is allowed, but the host could not reach it: ${messageOf(error)}.`);
    this.#options.onDecision(name, refused.message);
    return refused;
  }

  /** Gives a listener for data, which calls `stop` once the sandbox has used up its traffic. */
  meter(target: Target, way: 'out' | 'in', stop: () => void): (data: { length: number }) => void {
    const name = authorityOf(target);
    return ({ length }) => {
      if (way === 'out') this.#options.onReached?.(name);
      this.#bytes += length;
      if (this.#bytes <= this.#options.limits.max_mb * MB) return;
      this.#options.onDecision(name, this.#spent());
      stop();
    };
  }

  /** The addresses that were checked are the ones connected to, so a second answer from DNS changes nothing. */
  async #addresses(target: Target, byProxy: boolean): Promise<string[]> {
    const [{ hosts, mayRequest }, { limits }] = [this.#options.rules(), this.#options];
    const [name, matching] = [authorityOf(target), rulesFor(hosts, target)];
    if (matching.length === 0) throw new Refused(403, notAllowed(mayRequest, name));
    if (this.#open > limits.max_connections) {
      throw new Refused(
        429,
        `${name} was refused: a session may have ${limits.max_connections} connections open (network.max_connections).`,
      );
    }
    if (this.#bytes > limits.max_mb * MB) throw new Refused(429, this.#spent());
    // Behind a proxy, the host often cannot resolve outside names at all.
    const found = isIP(target.host)
      ? [target.host]
      : await lookup(target.host, { all: true }).then(
          (all) => all.map(({ address }) => address),
          (error: unknown) => (byProxy ? [] : Promise.reject(error)),
        );
    const allowed = found.filter((address) => mayConnect(matching, address));
    if (byProxy ? allowed.length === found.length : allowed.length > 0) return allowed;
    throw new Refused(
      403,
      `${name} resolves to an address that is not public. The operator can allow its range in PYMCP_ALLOW_HOSTS, as ${name}@CIDR.`,
    );
  }

  #spent(): string {
    return `The sandbox has used its ${this.#options.limits.max_mb} MB of network traffic (network.max_mb).`;
  }
}
