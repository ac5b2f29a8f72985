import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { auditEvents } from '../../telemetry/audit-events.ts';
import { counted } from '../format.ts';
import { get, urlOf, withQuery } from './api.ts';
import { type AuditEntry, Line } from './audit-line.tsx';
import { useLoaded } from './hooks.ts';
import { Empty, Headings, Loading, More } from './parts.tsx';

type Query = Record<string, string>;

interface Verdict {
  log: string;
  lines: number;
  unchained: number;
  head?: { hash: string };
  problem?: string;
}

interface Page {
  entries: AuditEntry[];
  next_cursor?: string;
  verdicts: Verdict[];
}

const inAddress = (): Query => Object.fromEntries(new URLSearchParams(location.hash.replace(/^[^?]*/, '')));

/** As a field for a date and a time has it: in the browser's own zone. */
function localTime(iso = ''): string {
  const date = new Date(iso);
  return new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 16) ?? '';
}

export function Audit(): JSX.Element {
  const [[typed, setTyped], [query, setQuery]] = [useState(inAddress), useState(inAddress)];
  useEffect(() => {
    const timer = setTimeout(() => {
      setQuery(typed);
      history.replaceState(null, '', withQuery('#/audit', typed));
    }, 250);
    return () => clearTimeout(timer);
  }, [typed]);
  useEffect(() => {
    const changed = (): void => setTyped(inAddress());
    addEventListener('hashchange', changed);
    return () => removeEventListener('hashchange', changed);
  }, []);
  const field = (name: string, read = (text: string) => text) => ({
    value: typed[name] ?? '',
    onInput: ({ currentTarget }: { currentTarget: { value: string } }) =>
      setTyped({ ...typed, [name]: read(currentTarget.value) }),
  });
  const time = (name: string) => ({
    ...field(name, (local) => new Date(local).toJSON() ?? ''),
    value: localTime(typed[name]),
  });
  return (
    <>
      <div class="heading">
        <h1>Audit log</h1>
        <div class="actions">
          <a class="button" href={urlOf('audit/export', query)} download>
            Export as CSV
          </a>
        </div>
      </div>
      <div class="filters" role="search">
        <label>
          Text
          <input type="search" {...field('text')} />
        </label>
        <label>
          Person
          <input {...field('person')} />
        </label>
        <label>
          Session
          <input {...field('session')} />
        </label>
        <label>
          Event
          <select {...field('event')}>
            <option value="">any</option>
            {auditEvents.map((event) => (
              <option>{event}</option>
            ))}
          </select>
        </label>
        <label>
          Outcome
          <input {...field('outcome')} />
        </label>
        <label>
          From
          <input type="datetime-local" {...time('since')} />
        </label>
        <label>
          Until
          <input type="datetime-local" {...time('until')} />
        </label>
      </div>
      <Lines key={withQuery('', query)} query={query} />
    </>
  );
}

function Lines({ query }: { query: Query }): JSX.Element {
  const first = useLoaded<Page>(withQuery('audit', query));
  const [later, setLater] = useState<Page[]>([]);
  return (
    <Loading of={first}>
      {(newest) => {
        const { next_cursor: cursor, verdicts } = later.at(-1) ?? newest;
        return (
          <>
            {verdicts.map((verdict) => (
              <Banner {...verdict} />
            ))}
            {newest.entries.length === 0 ? (
              <Empty title="No line matches" />
            ) : (
              <table class="audit">
                <Headings of={['Time', 'Who', 'Session', 'What', 'Outcome', 'Details']} />
                <tbody>{[newest, ...later].map(({ entries }) => entries.map((entry) => <Line entry={entry} />))}</tbody>
              </table>
            )}
            {cursor && (
              <More
                label="Show earlier lines"
                load={async () => setLater([...later, await get(withQuery('audit', { ...query, cursor }))])}
              />
            )}
          </>
        );
      }}
    </Loading>
  );
}

function Banner({ log, lines, unchained, head, problem }: Verdict): JSX.Element {
  return (
    <p class={problem ? 'banner bad' : 'banner good'} role="status">
      <span>
        <strong>
          {log ? `The audit log ${log}` : 'The audit log'}{' '}
          {problem ? 'is broken' : head ? 'verifies' : 'has no chained line'}
        </strong>
        {problem
          ? ` at ${problem}.`
          : head && (
              <>
                : {counted(lines, 'line')}, up to the head <code>{head.hash.slice(0, 16)}</code>.
              </>
            )}
        {unchained > 0 && ` It begins with ${counted(unchained, 'unchained line')} of format 1.`}
      </span>
    </p>
  );
}
