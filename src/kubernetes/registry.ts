import { PatchStrategy, setHeaderOptions, type V1PersistentVolumeClaim } from '@kubernetes/client-node';
import { formatRecord, parseRecord, type Registry, sessionKey, type SessionRecord } from '../sandbox/registry.ts';
import type { Cluster } from './cluster.ts';
import type { Leases } from './leases.ts';
import { nameOf } from './watched.ts';

const SESSION_LABEL = 'pymcp.session';
const RECORD_ANNOTATION = 'pymcp.record';

const keyOf = (pvc: V1PersistentVolumeClaim | undefined): string | undefined => pvc?.metadata?.labels?.[SESSION_LABEL];

/** A session's record is on its PVC, and its holder in a Lease. So a server needs no disk of its own. */
export class ClusterRegistry implements Registry {
  readonly #cluster: Cluster;
  readonly #leases: Leases;
  readonly #connected: () => Promise<void>;
  readonly #pvcByKey = new Map<string, string>();

  constructor(cluster: Cluster, leases: Leases, connected: () => Promise<void>) {
    this.#cluster = cluster;
    this.#leases = leases;
    this.#connected = connected;
    cluster.pvcs.onChange = (pvc) => {
      const key = keyOf(pvc);
      if (key && cluster.pvc(nameOf(pvc))) this.#pvcByKey.set(key, nameOf(pvc));
      else if (key && this.#pvcByKey.get(key) === nameOf(pvc)) this.#pvcByKey.delete(key);
    };
  }

  read(key: string): SessionRecord | undefined {
    const volume = this.#pvcByKey.get(key) ?? '';
    const record = parseRecord(this.#cluster.pvc(volume)?.metadata?.annotations?.[RECORD_ANNOTATION] ?? '', key);
    return record && { ...record, volume };
  }

  all(): SessionRecord[] {
    return [...this.#pvcByKey.keys()].flatMap((key) => this.read(key) ?? []);
  }

  async write(record: SessionRecord): Promise<void> {
    const key = sessionKey(record.owner, record.name);
    // Two PVCs with one key would take turns at being the session.
    if ((this.#pvcByKey.get(key) ?? record.volume) !== record.volume) await this.remove(key);
    await this.#mark(record.volume, key, formatRecord(record));
  }

  async remove(key: string): Promise<void> {
    const volume = this.#pvcByKey.get(key);
    if (volume) await this.#mark(volume, null, null);
  }

  /** Here every PVC without a session's label is spare. */
  markSpare(): void {}

  unmarkSpare(): void {}

  spares(): Set<string> {
    return new Set(
      this.#cluster.pvcs
        .all()
        .filter((pvc) => !keyOf(pvc))
        .map(nameOf),
    );
  }

  async isAlive(server: string): Promise<boolean> {
    return this.#leases.isAlive(server);
  }

  async holderOf(key: string): Promise<string | undefined> {
    await this.#connected();
    return this.#leases.holderOf(key);
  }

  async lease(key: string): Promise<boolean> {
    const cluster = this.#cluster;
    await this.#connected();
    if (!(await this.#leases.lease(key))) return false;
    // The watch may not yet have brought what the last holder wrote.
    const asked = { namespace: cluster.namespace, labelSelector: `${cluster.selector},${SESSION_LABEL}=${key}` };
    const { items } = await cluster
      .ask(cluster.core.listNamespacedPersistentVolumeClaim(asked))
      .catch((error: unknown) => {
        this.release(key);
        throw error;
      });
    for (const pvc of items) cluster.pvcs.put(pvc);
    return true;
  }

  release(key: string): void {
    this.#leases.release(key);
  }

  async #mark(name: string, key: string | null, record: string | null): Promise<void> {
    const cluster = this.#cluster;
    const body = { metadata: { labels: { [SESSION_LABEL]: key }, annotations: { [RECORD_ANNOTATION]: record } } };
    const asMerge = setHeaderOptions('Content-Type', PatchStrategy.MergePatch);
    const pvc = await cluster.ask(
      cluster.core.patchNamespacedPersistentVolumeClaim({ namespace: cluster.namespace, name, body }, asMerge),
      404,
    );
    if (pvc) cluster.pvcs.put(pvc);
  }
}
