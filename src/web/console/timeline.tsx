import type { JSX } from 'preact';
import { useMemo, useRef, useState } from 'preact/hooks';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import { type Loaded, useAsync } from '../hooks.ts';
import { get, post, withQuery } from './api.ts';
import { CallCard } from './call-card.tsx';
import { ExportNotebook } from './file-actions.tsx';
import { useFollowing } from './hooks.ts';
import { Empty, Loading, More, Problem } from './parts.tsx';

interface Page {
  items: TimelineEntry[];
  next?: number;
}

const PAGE = 50;
const isOpen = ({ status }: TimelineEntry): boolean => status === 'running' || status === 'waiting';

/**
 * The calls that the page has, newest first. The running servers tell of new ones, and the session's record has those of
 * every server. Only so many are kept as the person has asked to see.
 */
class Calls {
  entries: TimelineEntry[] = [];
  /** The record has been read to its start. */
  isWhole = false;
  readonly #session: string;
  #since: number | undefined;
  #next: number | undefined;
  #room = PAGE;

  constructor(session: string) {
    this.#session = session;
  }

  async update(): Promise<TimelineEntry[]> {
    const { now, items } = await get<Page & { now: number }>(this.#path({ since: this.#since }));
    // After a flood, what was between is not here. One that is no longer told of has gone with its server.
    if (items.length >= PAGE) this.#startAnew();
    const kept = items.length >= PAGE ? [] : this.entries.filter((entry) => !isOpen(entry));
    this.#since = now;
    return this.#merge(kept, items);
  }

  /** What a running server has of a call counts, as it may have more than was stored. */
  async earlier(): Promise<void> {
    const [had, oldest] = [this.entries.length, this.entries.at(-1)?.time];
    do {
      const { items, next } = await post<Page>(`sessions/${this.#session}/calls`, { before: this.#next });
      const [newest, last] = [items[0]?.time ?? 0, next ? (items.at(-1)?.time ?? 0) : 0];
      const live = await get<Page>(this.#path({ before: Math.min(newest + 1, oldest ?? Infinity) }));
      [this.#next, this.isWhole, this.#room] = [next, !next, Math.max(this.#room, had + PAGE)];
      this.#merge([...items, ...live.items.filter(({ time }) => time >= last)], this.entries);
    } while (this.#next && this.entries.length === had);
  }

  #path(window: { since?: number; before?: number }): string {
    return withQuery(`timeline/${this.#session}`, { ...window, limit: PAGE });
  }

  #startAnew(): void {
    [this.#room, this.#next, this.isWhole] = [PAGE, undefined, false];
  }

  #merge(kept: TimelineEntry[], added: TimelineEntry[]): TimelineEntry[] {
    const all = [...new Map([...kept, ...added].map((entry) => [entry.id, entry])).values()].sort(
      (a, b) => b.time - a.time,
    );
    if (all.length > this.#room + PAGE) [this.#next, this.isWhole] = [undefined, false];
    return (this.entries = all.slice(0, this.#room + PAGE));
  }
}

/** An undo comes after the calls that it takes back, so the page has it if it has them. */
function useUndone(session: string, entries: TimelineEntry[]): Loaded<Map<string, 'all' | 'files'>> {
  const lastUndo = entries.find(({ tool, status, dry_run }) => tool === 'undo' && status === 'ok' && !dry_run);
  const since = useRef(Infinity);
  if (lastUndo) since.current = Math.min(since.current, entries.at(-1)?.time ?? Infinity);
  const undone = useAsync(session, async () => {
    const ask = () =>
      post<{ calls: [string, 'all' | 'files'][] }>(`sessions/${session}/undone`, { since: since.current });
    return new Map(lastUndo ? (await ask()).calls : []);
  });
  useFollowing(undone, `${lastUndo?.id} ${since.current}`);
  return undone;
}

export function Timeline({ session }: { session: string }): JSX.Element {
  const calls = useMemo(() => new Calls(session), [session]);
  const loaded = useAsync(
    session,
    () => calls.update(),
    (entries) => (entries?.some(isOpen) ? 300 : 1000),
  );
  const stored = useAsync(session, () => calls.earlier().then(() => true));
  const [, redraw] = useState({});
  const undone = useUndone(session, calls.entries);
  return (
    <Loading of={loaded}>
      {() => (
        <>
          {calls.entries.length === 0 && calls.isWhole && (
            <Empty title="No code has run here">New calls appear here as they run.</Empty>
          )}
          {calls.entries.length > 0 && <ExportNotebook session={session} />}
          <Problem
            text={undone.failure && `What was undone is not marked. ${undone.failure.message}`}
            retry={undone.reload}
          />
          <ol class="timeline" aria-label="Calls, newest first">
            {calls.entries.map((entry) => (
              <CallCard key={entry.id} session={session} entry={entry} undone={undone.value?.get(entry.id)} />
            ))}
          </ol>
          {!stored.value && !stored.failure && <p class="soft">Reading the session's record…</p>}
          {!calls.isWhole && (stored.value ?? stored.failure) && (
            <More label="Show earlier calls" load={() => calls.earlier().then(() => redraw({}))} />
          )}
        </>
      )}
    </Loading>
  );
}
