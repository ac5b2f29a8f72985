import { PassThrough, Writable } from 'node:stream';
import { Exec, type V1Pod } from '@kubernetes/client-node';
import { PymcpError } from '../base/errors.ts';
import { ignore } from '../base/waiting.ts';
import type { Container, ContainerListener } from '../sandbox/backend.ts';
import type { Cluster } from './cluster.ts';
import { CONTAINER } from './spec.ts';
import { nameOf } from './watched.ts';

// Long enough to pull an image or to attach a disk.
const START_MS = 240_000;
const REMOVAL_MS = 60_000;
// The stream closes before the node has reported why.
const CAUSE_MS = 5000;
const PING_MS = 20_000;

/** Creates the pod, waits until it runs, and starts `command` in it. */
export async function runPod(
  cluster: Cluster,
  body: V1Pod,
  command: string[],
  listener: ContainerListener,
  scheduleMs: number,
): Promise<Container> {
  const created = await cluster.ask(cluster.core.createNamespacedPod({ namespace: cluster.namespace, body }));
  cluster.pods.put(created);
  try {
    const pod = await untilRunning(cluster, created, scheduleMs);
    return await connect(cluster, pod, command, listener);
  } catch (error) {
    await removePod(cluster, created).catch(ignore);
    throw error;
  }
}

/** Resolves when its processes have ended. It is never forced: a node that is cut off may still be using the volume. */
export async function removePod(cluster: Cluster, pod: V1Pod): Promise<void> {
  const body = { preconditions: { uid: pod.metadata?.uid } };
  const going = await cluster.ask(
    cluster.core.deleteNamespacedPod({ namespace: cluster.namespace, name: nameOf(pod), body }),
    404,
    409,
  );
  if (!going) cluster.pods.drop(pod);
  await cluster.pods.until(nameOf(pod), REMOVAL_MS, (now) => !isSame(now, pod));
}

export function hasEnded(pod: V1Pod): boolean {
  return pod.status?.phase === 'Succeeded' || pod.status?.phase === 'Failed' || stateOf(pod)?.terminated !== undefined;
}

const stateOf = (pod: V1Pod | undefined) => pod?.status?.containerStatuses?.[0]?.state;
const isSame = (now: V1Pod | undefined, pod: V1Pod): now is V1Pod => now?.metadata?.uid === pod.metadata?.uid;
const conditionOf = (pod: V1Pod | undefined, type: string) =>
  pod?.status?.conditions?.find((each) => each.type === type);

async function untilRunning(cluster: Cluster, pod: V1Pod, scheduleMs: number): Promise<V1Pod> {
  const name = nameOf(pod);
  if (!(await cluster.pods.until(name, scheduleMs, (now) => !isSame(now, pod) || Boolean(now.spec?.nodeName)))) {
    const why = conditionOf(cluster.pods.get(name), 'PodScheduled')?.message ?? 'the scheduler has not answered';
    throw new PymcpError(
      'at_capacity',
      `The sandbox's pod could not be scheduled in ${scheduleMs / 1000} s: ${why}`,
      'Call again later, or ask the operator to add nodes or storage.',
    );
  }
  const isStuck = (now: V1Pod): boolean => /Image|Error/.test(stateOf(now)?.waiting?.reason ?? '');
  await cluster.pods.until(
    name,
    START_MS,
    (now) => !isSame(now, pod) || Boolean(stateOf(now)?.running) || hasEnded(now) || isStuck(now),
  );
  const now = cluster.pods.get(name);
  if (isSame(now, pod) && stateOf(now)?.running) return now;
  const { reason = now?.status?.reason ?? 'deleted', message = now?.status?.message ?? '' } =
    stateOf(now)?.waiting ?? stateOf(now)?.terminated ?? {};
  if (reason.includes('Image')) {
    const hint =
      'Ask the operator to push the image to a registry that the nodes can reach, and to name it in PYMCP_IMAGE.';
    throw new PymcpError(
      'image_missing',
      `The node cannot get the image ${pod.spec?.containers[0]?.image}: ${message}`,
      hint,
    );
  }
  throw new PymcpError(
    'engine_unavailable',
    `The pod ${name} did not start (${reason}). ${message}`.trim(),
    "Call again. If it persists, ask the operator to read the namespace's events.",
  );
}

async function connect(
  cluster: Cluster,
  pod: V1Pod,
  command: string[],
  listener: ContainerListener,
): Promise<Container> {
  const sink = (deliver: (chunk: Buffer) => void): Writable =>
    new Writable({
      write(chunk: Buffer, _, done) {
        deliver(chunk);
        done();
      },
    });
  const stdin = new PassThrough();
  const [stdout, stderr] = [sink((chunk) => listener.onStdout(chunk)), sink((chunk) => listener.onStderr(chunk))];
  const socket = await cluster.ask(
    new Exec(cluster.config).exec(cluster.namespace, nameOf(pod), CONTAINER, command, stdout, stderr, stdin, false),
  );
  // Load balancers drop a connection that is silent.
  const ping = setInterval(() => socket.ping(), PING_MS).unref();
  let [last, leaving] = [pod, false];
  const isOver = (now: V1Pod | undefined): boolean => {
    if (isSame(now, pod)) last = now;
    return leaving || !isSame(now, pod) || hasEnded(now) || now.metadata?.deletionTimestamp !== undefined;
  };
  socket.on('error', ignore).once('close', () => {
    clearInterval(ping);
    void cluster.pods
      .until(nameOf(pod), CAUSE_MS, isOver)
      .then((over) => listener.onClose(over ? causeOf(last) : 'The connection to its pod broke.'));
  });
  return {
    imageId: pod.status?.containerStatuses?.[0]?.imageID ?? '',
    write: (parts) => stdin.write(Buffer.concat(parts)),
    remove: () => {
      leaving = true;
      socket.terminate();
      return removePod(cluster, pod);
    },
    // The node reports it only of a whole container.
    ranOutOfMemory: async () => (hasEnded(last) ? stateOf(last)?.terminated?.reason === 'OOMKilled' : undefined),
  };
}

function causeOf(pod: V1Pod): string | undefined {
  const disruption =
    conditionOf(pod, 'DisruptionTarget') ?? (pod.status?.reason === 'Evicted' ? pod.status : undefined);
  if (disruption) return `Its pod was evicted: ${disruption.message}`;
  return pod.metadata?.deletionTimestamp || !hasEnded(pod) ? 'Its pod was deleted.' : undefined;
}
