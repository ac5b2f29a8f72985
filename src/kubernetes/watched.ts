import {
  type KubeConfig,
  type KubernetesListObject,
  type KubernetesObject,
  makeInformer,
} from '@kubernetes/client-node';
import { type Deferred, deferred, ignore, within } from '../base/waiting.ts';

const LONGEST_PAUSE_MS = 5000;
const REMEMBERED_DELETIONS = 10_000;

export function nameOf(object: KubernetesObject): string {
  return object.metadata?.name ?? '';
}

/** The objects of one kind, kept current by a watch. What this server writes is `put` at once, ahead of its event. */
export class Watched<T extends KubernetesObject> {
  onChange: (object: T) => void = ignore;
  readonly #objects = new Map<string, T>();
  readonly #deleted = new Set<string | undefined>();
  readonly #waiting = new Map<string, Deferred<void>>();
  #stop: () => void = ignore;

  /** Resolves after the first listing. A watch that breaks or expires later is begun again. */
  start(
    config: KubeConfig,
    path: string,
    labelSelector: string,
    list: () => Promise<KubernetesListObject<T>>,
  ): Promise<void> {
    const informer = makeInformer(config, path, list, labelSelector);
    let [started, pause] = [false, 100];
    let retry: NodeJS.Timeout | undefined;
    this.#stop = () => {
      started = false;
      clearTimeout(retry);
      void informer.stop();
    };
    informer.on('add', (object) => this.put(object));
    informer.on('update', (object) => this.put(object));
    informer.on('delete', (object) => this.drop(object));
    informer.on('change', () => (pause = 100));
    return new Promise((resolve, reject) => {
      informer.on('error', (error) => {
        if (!started) return reject(error);
        pause = Math.min(LONGEST_PAUSE_MS, pause * 2);
        clearTimeout(retry);
        retry = setTimeout(() => void informer.start(), pause);
      });
      void informer.start().then(() => {
        started = true;
        resolve();
      });
    });
  }

  stop(): void {
    this.#stop();
  }

  get(name: string): T | undefined {
    return this.#objects.get(name);
  }

  all(): T[] {
    return [...this.#objects.values()];
  }

  put(object: T): void {
    const versionOf = (each: T | undefined): number => Number(each?.metadata?.resourceVersion ?? 0);
    if (this.#deleted.has(object.metadata?.uid) || versionOf(object) <= versionOf(this.get(nameOf(object)))) return;
    this.#objects.set(nameOf(object), object);
    this.#changed(object);
  }

  drop(object: T): void {
    const uid = object.metadata?.uid;
    if (this.#deleted.add(uid).size > REMEMBERED_DELETIONS) this.#deleted.delete(this.#deleted.values().next().value);
    if (this.get(nameOf(object))?.metadata?.uid === uid) this.#objects.delete(nameOf(object));
    this.#changed(object);
  }

  /** Says whether the condition came true in time. It is tried at each change of that object. */
  async until(name: string, ms: number, condition: (object: T | undefined) => boolean): Promise<boolean> {
    for (const deadline = Date.now() + ms; !condition(this.get(name)); ) {
      if (Date.now() >= deadline) return false;
      const change = this.#waiting.get(name) ?? deferred();
      this.#waiting.set(name, change);
      await within(deadline - Date.now(), change.promise);
    }
    return true;
  }

  #changed(object: T): void {
    this.onChange(object);
    this.#waiting.get(nameOf(object))?.resolve();
    this.#waiting.delete(nameOf(object));
  }
}
