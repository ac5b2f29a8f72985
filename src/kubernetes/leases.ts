import { type V1Lease, V1MicroTime } from '@kubernetes/client-node';
import { KeyedMutex } from '../base/keyed-mutex.ts';
import { ignore } from '../base/waiting.ts';
import type { Cluster } from './cluster.ts';
import { nameOf } from './watched.ts';

const RENEW_MS = 2000;
const LIFE_MS = 15_000;
const SERVER = 'pymcp-server-';

/**
 * Which servers live, and which holds what. Only a server's own Lease is renewed: its sessions' leases last as long as that. Servers'
 * clocks need not agree, so a renewal's age is never read from the time that its writer gave it.
 */
export class Leases {
  readonly #cluster: Cluster;
  readonly #steps = new KeyedMutex();
  #own: V1Lease | undefined;
  #timer: NodeJS.Timeout | undefined;
  /** Times are `performance.now()`. */
  #renewed = -Infinity;
  /** By Lease: when its latest renewal was seen. Undefined if that came before the watch. */
  readonly #seen = new Map<string, { version: string | undefined; at: number | undefined }>();
  /** Until then, others may have been as cut off from the API as this server was, and are not taken for dead. */
  #unsureUntil = 0;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    cluster.leases.onChange = (lease) => {
      const name = nameOf(lease);
      const at = this.#seen.has(name) ? performance.now() : undefined;
      if (!name.startsWith(SERVER) || !cluster.leases.get(name)) this.#seen.delete(name);
      else this.#seen.set(name, { version: lease.metadata?.resourceVersion, at });
    };
  }

  async announce(): Promise<void> {
    await this.#renew();
    let renewing: Promise<void> | undefined;
    const renew = (): void => {
      renewing ??= this.#renew()
        .catch(ignore)
        .finally(() => (renewing = undefined));
    };
    this.#timer ??= setInterval(renew, RENEW_MS).unref();
  }

  async withdraw(): Promise<void> {
    clearInterval(this.#timer);
    await this.#steps.finished();
    if (this.#own) await this.#delete(this.#own);
  }

  isAlive(server: string): boolean {
    const now = performance.now();
    const cutOff = now < this.#unsureUntil || now - this.#renewed > 3 * RENEW_MS;
    return (
      server === this.#cluster.server || (this.#seen.has(SERVER + server) && (cutOff || this.#ageOf(server) < LIFE_MS))
    );
  }

  holderOf(key: string): string | undefined {
    const holder = this.#cluster.leases.get(this.#nameFor(key))?.spec?.holderIdentity;
    return holder && holder !== this.#cluster.server && this.isAlive(holder) ? holder : undefined;
  }

  lease(key: string): Promise<boolean> {
    const cluster = this.#cluster;
    const { coordination, namespace } = cluster;
    const name = this.#nameFor(key);
    return this.#steps.run(name, async () => {
      const body = this.#lease(name);
      let taken = await cluster.ask(coordination.createNamespacedLease({ namespace, body }), 409);
      const present = taken ? undefined : await cluster.ask(coordination.readNamespacedLease({ namespace, name }), 404);
      if (!taken && !(present && (await this.#lives(present.spec?.holderIdentity ?? '')))) {
        if (present) await this.#delete(present);
        taken = await cluster.ask(coordination.createNamespacedLease({ namespace, body }), 409);
      }
      if (taken) cluster.leases.put(taken);
      return taken !== undefined;
    });
  }

  release(key: string): void {
    const name = this.#nameFor(key);
    const step = async (): Promise<void> => {
      const lease = this.#cluster.leases.get(name);
      if (lease?.spec?.holderIdentity === this.#cluster.server) await this.#delete(lease);
    };
    this.#steps.run(name, step).catch(ignore);
  }

  async removeDead(): Promise<void> {
    for (const lease of this.#cluster.leases.all()) {
      if (!this.isAlive(lease.spec?.holderIdentity ?? '')) await this.#delete(lease);
    }
  }

  /** A server that was killed a moment ago still looks alive, so this waits for its next renewal or its expiry. */
  async #lives(server: string): Promise<boolean> {
    if (server === this.#cluster.server || !this.isAlive(server)) return false;
    const version = (): string | undefined => this.#seen.get(SERVER + server)?.version;
    const first = version();
    const patience = Math.max(2 * RENEW_MS, LIFE_MS - this.#ageOf(server));
    await this.#cluster.leases.until(SERVER + server, patience + 50, () => version() !== first);
    return this.isAlive(server);
  }

  /** Until a renewal has been seen, it goes by the API server's clock, which has stamped this server's Lease too. */
  #ageOf(server: string): number {
    const seenAt = this.#seen.get(SERVER + server)?.at;
    if (seenAt !== undefined) return performance.now() - seenAt;
    const theirs = stampOf(this.#cluster.leases.get(SERVER + server));
    return stampOf(this.#own) - theirs + (performance.now() - this.#renewed);
  }

  async #renew(): Promise<void> {
    const cluster = this.#cluster;
    const { coordination, namespace, server } = cluster;
    const name = SERVER + server;
    const body = this.#lease(name);
    body.spec = { holderIdentity: server, leaseDurationSeconds: LIFE_MS / 1000, renewTime: new V1MicroTime() };
    const patch = [{ op: 'add', path: '/spec/renewTime', value: body.spec.renewTime }];
    const renewed =
      this.#own && (await cluster.ask(coordination.patchNamespacedLease({ namespace, name, body: patch }), 404));
    this.#own = renewed ?? (await cluster.ask(coordination.createNamespacedLease({ namespace, body })));
    const now = performance.now();
    if (this.#renewed > 0 && now - this.#renewed > 3 * RENEW_MS) this.#unsureUntil = now + LIFE_MS;
    this.#renewed = now;
  }

  #lease(name: string): V1Lease {
    return { metadata: { name, labels: this.#cluster.labels }, spec: { holderIdentity: this.#cluster.server } };
  }

  #nameFor(key: string): string {
    return `pymcp-hold-${this.#cluster.installation.toLowerCase().replace(/[^a-z0-9]/g, '-')}-${key}`;
  }

  /** By its identity, so that a successor of the same name stays. */
  async #delete(lease: V1Lease): Promise<void> {
    const { coordination, namespace, leases } = this.#cluster;
    const body = { preconditions: { uid: lease.metadata?.uid } };
    await this.#cluster.ask(coordination.deleteNamespacedLease({ namespace, name: nameOf(lease), body }), 404, 409);
    leases.drop(lease);
  }
}

/** When the API server last wrote it, by that server's clock and to the second. */
function stampOf(lease: V1Lease | undefined): number {
  const { creationTimestamp, managedFields = [] } = lease?.metadata ?? {};
  return Math.max(
    ...[creationTimestamp, ...managedFields.map(({ time }) => time)].map((time) => new Date(time ?? 0).getTime()),
  );
}
