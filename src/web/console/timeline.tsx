import type { JSX } from 'preact';
import { useMemo, useState } from 'preact/hooks';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import { get, post, withQuery } from './api.ts';
import { CallCard } from './call-card.tsx';
import { useAsync } from './hooks.ts';
import { Empty, Loading, More } from './parts.tsx';

interface Execution {
  time: string;
  kind: string;
  code: string;
  status: string;
  checkpoint?: number;
}

const PAGE = 50;
const isOpen = ({ status }: TimelineEntry): boolean => status === 'running' || status === 'waiting';

/** The calls that the page has, newest first. Only so many are kept as the person has asked to see. */
class Calls {
  entries: TimelineEntry[] = [];
  hasEarlier = false;
  /** The volume has been asked, and there is no more. */
  isWhole = false;
  readonly #path: string;
  readonly #session: string;
  #since: number | undefined;
  #room = PAGE;

  constructor(session: string) {
    this.#session = session;
    this.#path = `timeline/${session}`;
  }

  async update(): Promise<TimelineEntry[]> {
    const { now, items } = await get<{ now: number; items: TimelineEntry[] }>(
      withQuery(this.#path, { since: this.#since, limit: PAGE }),
    );
    // After a flood, what was between is not here. One that is no longer told of has gone with its server.
    const flooded = items.length >= PAGE;
    if (flooded) [this.#room, this.hasEarlier, this.isWhole] = [PAGE, true, false];
    this.#since = now;
    return this.#merge(flooded ? [] : this.entries.filter((entry) => !isOpen(entry)), items);
  }

  async earlier(): Promise<void> {
    const before = this.entries.at(-1)?.time ?? Infinity;
    const { items } = this.hasEarlier
      ? await get<{ items: TimelineEntry[] }>(withQuery(this.#path, { before, limit: PAGE }))
      : { items: [] };
    const found = items.length > 0 ? items : await this.#stored(before);
    [this.hasEarlier, this.isWhole, this.#room] = [items.length >= PAGE, items.length === 0, this.#room + found.length];
    this.#merge(this.entries, found);
  }

  async #stored(before: number): Promise<TimelineEntry[]> {
    const { executions } = await post<{ executions: Execution[] }>(`sessions/${this.#session}/executions`);
    return executions
      .map(({ time, kind, ...rest }) => ({
        ...rest,
        id: time,
        time: Date.parse(time),
        tool: kind === 'shell' ? 'execute_shell' : /^(inline|subprocess)$/.test(kind) ? 'execute_python' : kind,
        via: '',
        undoable: rest.checkpoint !== undefined,
      }))
      .filter(({ time }) => time < before);
  }

  #merge(kept: TimelineEntry[], added: TimelineEntry[]): TimelineEntry[] {
    const all = [...new Map([...kept, ...added].map((entry) => [entry.id, entry])).values()].sort(
      (a, b) => b.time - a.time,
    );
    if (all.length > this.#room + PAGE) [this.hasEarlier, this.isWhole] = [true, false];
    return (this.entries = all.slice(0, this.#room + PAGE));
  }
}

export function Timeline({ session }: { session: string }): JSX.Element {
  const calls = useMemo(() => new Calls(session), [session]);
  const loaded = useAsync(
    session,
    () => calls.update(),
    (entries) => (entries?.some(isOpen) ? 300 : 1000),
  );
  const [, redraw] = useState({});
  return (
    <Loading of={loaded}>
      {() => (
        <>
          {calls.entries.length === 0 && (
            <Empty title={calls.isWhole ? 'No code has run here' : 'No calls since the server started'}>
              New ones appear here as they run.
            </Empty>
          )}
          <ol class="timeline" aria-label="Calls, newest first">
            {calls.entries.map((entry) => (
              <CallCard key={entry.id} session={session} entry={entry} />
            ))}
          </ol>
          {!calls.isWhole && <More label="Show earlier calls" load={() => calls.earlier().then(() => redraw({}))} />}
        </>
      )}
    </Loading>
  );
}
