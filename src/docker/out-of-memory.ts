import type { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Engine } from './engine.ts';

export interface EngineEvent {
  Action: string;
  Actor: { Attributes: { exitCode?: string } };
}

/** An event can lag the death a little. */
const WAITS_MS = [0, 60, 140];
/** The end of a whole sandbox is reported only once the engine has cleared it away. */
const WAITS_FOR_END_MS = [...WAITS_MS, 300, 500, 1000, 2000, 4000];

/** The container may have removed itself by now, but the engine's events remain. Undefined if there is no telling. */
export async function sawOutOfMemory(
  { docker, info }: Pick<Engine, 'docker' | 'info'>,
  id: string,
  since: number,
  isRunning: () => boolean,
): Promise<boolean | undefined> {
  const lossy = info.CgroupVersion === '2';
  for (const wait of lossy && !isRunning() ? WAITS_FOR_END_MS : WAITS_MS) {
    await sleep(wait);
    const window = { since: (since - 100) / 1000, until: Date.now() / 1000 };
    const filters = { container: [id], event: ['oom', 'kill', 'die'] };
    const answer = await docker.getEvents({ ...window, filters, abortSignal: AbortSignal.timeout(10_000) });
    const lines = (await text(answer as Readable)).split('\n').filter(Boolean);
    const verdict = judgeEvents(
      lines.map((line) => JSON.parse(line) as EngineEvent),
      lossy,
    );
    if (verdict !== undefined) return verdict;
  }
  return lossy ? undefined : false;
}

/**
 * Under cgroup v2 the `oom` event is `lossy`: systemd can remove the cgroup before containerd has read it. A SIGKILL
 * that nobody asked of the engine is then taken for the kernel's.
 */
export function judgeEvents(events: EngineEvent[], lossy: boolean): boolean | undefined {
  if (events.some(({ Action }) => Action === 'oom')) return true;
  const first = events[0];
  if (!lossy || !first) return undefined;
  return first.Action === 'die' && first.Actor.Attributes.exitCode === '137';
}
