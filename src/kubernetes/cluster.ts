import {
  ApiException,
  CoordinationV1Api,
  CoreV1Api,
  KubeConfig,
  type V1Lease,
  type V1PersistentVolumeClaim,
  type V1Pod,
} from '@kubernetes/client-node';
import { messageOf, PymcpError } from '../base/errors.ts';
import { inTime } from '../base/waiting.ts';
import type { Settings } from '../policy/settings.ts';
import { INSTALLATION_LABEL, SERVER_LABEL } from '../sandbox/backend.ts';
import { Watched } from './watched.ts';

const ANSWER_MS = 30_000;

/** One namespace, and this installation's objects in it. */
export class Cluster {
  readonly config = new KubeConfig();
  readonly namespace: string;
  readonly installation: string;
  readonly server: string;
  readonly labels: Record<string, string>;
  readonly core: CoreV1Api;
  readonly coordination: CoordinationV1Api;
  readonly pods = new Watched<V1Pod>();
  readonly pvcs = new Watched<V1PersistentVolumeClaim>();
  readonly leases = new Watched<V1Lease>();

  constructor({ env, installation }: Settings, server: string) {
    try {
      this.config.loadFromDefault();
    } catch (error) {
      throw new PymcpError(
        'invalid_setting',
        `The Kubernetes configuration cannot be read: ${messageOf(error)}`,
        'Check KUBECONFIG.',
      );
    }
    const context = this.config.getContextObject(this.config.getCurrentContext());
    this.namespace = env.PYMCP_KUBERNETES_NAMESPACE || context?.namespace || 'default';
    this.installation = installation;
    this.server = server;
    this.labels = { [INSTALLATION_LABEL]: installation, [SERVER_LABEL]: server };
    this.core = this.config.makeApiClient(CoreV1Api);
    this.coordination = this.config.makeApiClient(CoordinationV1Api);
  }

  get address(): string {
    return this.config.getCurrentCluster()?.server ?? '';
  }

  get selector(): string {
    return `${INSTALLATION_LABEL}=${this.installation}`;
  }

  /** Not one that is being deleted. */
  pvc(name: string): V1PersistentVolumeClaim | undefined {
    const pvc = this.pvcs.get(name);
    return pvc?.metadata?.deletionTimestamp ? undefined : pvc;
  }

  async watch(): Promise<void> {
    const { config, namespace, selector, core, coordination } = this;
    const asked = { namespace, labelSelector: selector };
    const path = `namespaces/${namespace}`;
    const watches = [
      this.pods.start(config, `/api/v1/${path}/pods`, selector, () => core.listNamespacedPod(asked)),
      this.pvcs.start(config, `/api/v1/${path}/persistentvolumeclaims`, selector, () =>
        core.listNamespacedPersistentVolumeClaim(asked),
      ),
      this.leases.start(config, `/apis/coordination.k8s.io/v1/${path}/leases`, selector, () =>
        coordination.listNamespacedLease(asked),
      ),
    ];
    await this.ask(Promise.all(watches)).catch((error: unknown) => {
      this.stopWatching();
      throw error;
    });
  }

  stopWatching(): void {
    for (const watched of [this.pods, this.pvcs, this.leases]) watched.stop();
  }

  /** The answer, or undefined if it has one of the `expected` statuses. Any other failure gets its cause and fix. */
  ask<T>(request: Promise<T>): Promise<T>;
  ask<T>(request: Promise<T>, ...expected: number[]): Promise<T | undefined>;
  async ask<T>(request: Promise<T>, ...expected: number[]): Promise<T | undefined> {
    try {
      return await inTime(ANSWER_MS, request);
    } catch (error) {
      if (error instanceof ApiException && expected.includes(error.code)) return undefined;
      throw this.#explain(error);
    }
  }

  #explain(error: unknown): PymcpError {
    const said =
      error instanceof ApiException ? messageIn(error) : ((error as Error | undefined)?.message ?? String(error));
    if (said.includes('exceeded quota')) {
      return new PymcpError(
        'at_capacity',
        `The namespace's quota is used up: ${said}`,
        'Wait and call again, delete a session, or ask the operator to raise the quota.',
      );
    }
    if (said.includes('RuntimeClass')) {
      return new PymcpError(
        'isolation_unproved',
        `No code was run: ${said}`,
        "Set PYMCP_RUNTIME to the cluster's RuntimeClass for gVisor.",
      );
    }
    const hint = 'Call again. If it persists, ask the operator to check the cluster, and the role in deploy/.';
    return new PymcpError('engine_unavailable', `The Kubernetes API at ${this.address} failed: ${said}`, hint);
  }
}

function messageIn({ body, code }: ApiException<unknown>): string {
  try {
    return ((typeof body === 'string' ? JSON.parse(body) : body) as { message: string }).message;
  } catch {
    return `status ${code}`;
  }
}
