import type { SecureContext } from 'node:tls';
import { once } from '../base/waiting.ts';
import type { Settings } from '../policy/settings.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import { Broker, type BrokerOptions } from './broker.ts';
import { CompanyProxy } from './company-proxy.ts';
import type { DialerOptions } from './dialer.ts';
import { Egress, type NetworkRules } from './egress.ts';
import { CookieJar } from './other-credentials.ts';
import { trustOf } from './sockets.ts';
import { Vault } from './vault.ts';

export type Listeners = Pick<DialerOptions, 'onDecision' | 'onReached'> & Pick<BrokerOptions, 'onUse' | 'onNotice'>;

/** What the ways out of all sandboxes have in common. */
export class Gateway {
  readonly authority = once(async () => (await import('./authority.ts')).Authority.create(this.#settings.installation));
  readonly #settings: Settings;
  readonly #vault: Vault;
  readonly #proxy: CompanyProxy | undefined;
  /** By principal, since a saved client brings its cookies to the next sandbox. */
  readonly #cookies = new Map<string, CookieJar>();
  #trust: SecureContext | undefined;

  constructor(settings: Settings, masks: Secrets) {
    const { proxy, no_proxy } = settings.network;
    this.#settings = settings;
    this.#vault = new Vault(settings.env, masks);
    this.#proxy = proxy === undefined ? undefined : new CompanyProxy(proxy, no_proxy, () => this.#trusted());
  }

  egressFor(principal: string, rules: () => NetworkRules, { onUse, onNotice, ...listeners }: Listeners): Egress {
    const cookies = this.#cookies.get(principal) ?? new CookieJar();
    this.#cookies.set(principal, cookies);
    const broker = new Broker({ rules, cookies, vault: this.#vault, onUse, onNotice });
    const secrets = { broker, authority: this.authority, trust: () => this.#trusted() };
    return new Egress({ rules, limits: this.#settings.network, proxy: this.#proxy, secrets, ...listeners });
  }

  #trusted(): SecureContext {
    return (this.#trust ??= trustOf(this.#settings.caCertificates));
  }
}
