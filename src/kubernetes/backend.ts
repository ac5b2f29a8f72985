import { VersionApi } from '@kubernetes/client-node';
import { PymcpError } from '../base/errors.ts';
import { ignore, once } from '../base/waiting.ts';
import type { Limits } from '../policy/schema.ts';
import type { Settings } from '../policy/settings.ts';
import {
  type Backend,
  type BackendFacts,
  type Container,
  type ContainerListener,
  type SandboxSpec,
  SERVER_LABEL,
  type Volume,
} from '../sandbox/backend.ts';
import { Cluster } from './cluster.ts';
import { Leases } from './leases.ts';
import { hasEnded, removePod, runPod } from './pod.ts';
import { ClusterRegistry } from './registry.ts';
import { enclosedCommand, podSpec, pvcSpec } from './spec.ts';
import { nameOf } from './watched.ts';

const serverOf = ({ metadata }: { metadata?: { labels?: Record<string, string> } }): string =>
  metadata?.labels?.[SERVER_LABEL] ?? '';

/** A sandbox is a pod, and its volume a PVC of the same name. So no volume can ever have two sandboxes. */
export class KubernetesBackend implements Backend {
  /** A pod's start is mostly waiting. */
  readonly concurrentStarts = 32;
  readonly registry: ClusterRegistry;
  readonly #settings: Settings;
  readonly #cluster: Cluster;
  readonly #leases: Leases;
  readonly #runtime: string;
  readonly #connected = once(() => this.#connect());

  constructor(settings: Settings, server: string) {
    const cluster = new Cluster(settings, server);
    this.#settings = settings;
    this.#cluster = cluster;
    this.#leases = new Leases(cluster);
    this.#runtime = settings.env.PYMCP_RUNTIME || 'gvisor';
    this.registry = new ClusterRegistry(cluster, this.#leases, this.#connected);
    // A pod does not remove itself, as a container does, and the server that made this one may have been killed.
    cluster.pods.onChange = (pod) => {
      const finished = hasEnded(pod) && serverOf(pod) !== server && !pod.metadata?.deletionTimestamp;
      if (finished && cluster.pods.get(nameOf(pod)) === pod) removePod(cluster, pod).catch(ignore);
    };
  }

  async createVolume(name: string, limits: Limits): Promise<void> {
    const cluster = await this.#ready();
    const body = pvcSpec(name, limits, cluster.labels, this.#settings.env.PYMCP_KUBERNETES_STORAGE_CLASS || undefined);
    cluster.pvcs.put(
      await cluster.ask(cluster.core.createNamespacedPersistentVolumeClaim({ namespace: cluster.namespace, body })),
    );
  }

  async hasVolume(name: string): Promise<boolean> {
    return (await this.#ready()).pvc(name) !== undefined;
  }

  async listVolumes(): Promise<Volume[]> {
    const cluster = await this.#ready();
    const pvcs = cluster.pvcs.all().filter((pvc) => cluster.pvc(nameOf(pvc)));
    return pvcs.map((pvc) => ({
      name: nameOf(pvc),
      inUse: cluster.pods.get(nameOf(pvc)) !== undefined,
      server: serverOf(pvc),
    }));
  }

  async removeVolume(name: string): Promise<void> {
    const cluster = await this.#ready();
    const [pod, pvc] = [cluster.pods.get(name), cluster.pvcs.get(name)];
    if (pod) await removePod(cluster, pod);
    await cluster.ask(cluster.core.deleteNamespacedPersistentVolumeClaim({ namespace: cluster.namespace, name }), 404);
    if (pvc) cluster.pvcs.drop(pvc);
  }

  async start(spec: SandboxSpec, listener: ContainerListener): Promise<Container> {
    const cluster = await this.#ready();
    const earlier = cluster.pods.get(spec.volume);
    // A server that was cut off for long may have lost its hold without knowing.
    if (
      earlier &&
      !hasEnded(earlier) &&
      serverOf(earlier) !== cluster.server &&
      this.#leases.isAlive(serverOf(earlier))
    ) {
      throw new PymcpError('session_held', 'Another pymcp server has a pod on this session.');
    }
    if (earlier) await removePod(cluster, earlier);
    const pod = podSpec(spec, cluster.labels, this.#runtime);
    return runPod(cluster, pod, enclosedCommand(spec), listener, this.#settings.sessions.queue_secs * 1000);
  }

  async removeOrphans(): Promise<void> {
    const cluster = await this.#ready();
    const orphans = cluster.pods.all().filter((pod) => hasEnded(pod) || !this.#leases.isAlive(serverOf(pod)));
    await Promise.all([...orphans.map((pod) => removePod(cluster, pod)), this.#leases.removeDead()]);
  }

  async describe(): Promise<BackendFacts> {
    const cluster = await this.#ready();
    const { gitVersion } = await cluster.ask(cluster.config.makeApiClient(VersionApi).getCode());
    return {
      engine: `Kubernetes ${gitVersion} at ${cluster.address}, namespace ${cluster.namespace}`,
      runtime: this.#runtime,
    };
  }

  async close(): Promise<void> {
    await this.#leases.withdraw().catch(ignore);
    this.#cluster.stopWatching();
  }

  async #ready(): Promise<Cluster> {
    await this.#connected();
    return this.#cluster;
  }

  /** Others take a server without a Lease for dead, so this comes before any pod or hold. */
  async #connect(): Promise<void> {
    await this.#leases.announce();
    await this.#cluster.watch();
  }
}
