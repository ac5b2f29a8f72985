import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { counted } from '../format.ts';
import { get, page, urlOf, withQuery } from './api.ts';
import { useLoaded } from './hooks.ts';
import { Empty, Loading, More, Status, Time } from './parts.tsx';

type Entry = Record<string, unknown> & Record<'time' | 'event' | 'outcome', string>;
type Query = Record<string, string>;

interface Page {
  entries: Entry[];
  next_cursor?: string;
}

interface Verdict {
  trail: string;
  lines: number;
  unchained: number;
  head?: { hash: string };
  problem?: string;
}

const EVENTS = ['call', 'confirmation', 'install', 'transfer', 'login', 'egress', 'secret', 'mcp', 'expiry'];
const SHOWN_APART = [
  'format',
  'time',
  'event',
  'principal',
  'session',
  'tool',
  'outcome',
  'prev',
  'seq',
  'hash',
  'oldest_file',
];

export function Audit(): JSX.Element {
  const [[typed, setTyped], [query, setQuery]] = [useState<Query>({}), useState<Query>({})];
  useEffect(() => {
    const timer = setTimeout(() => setQuery(typed), 250);
    return () => clearTimeout(timer);
  }, [typed]);
  const setting =
    (name: string, read = (text: string) => text) =>
    ({ currentTarget }: { currentTarget: { value: string } }) =>
      setTyped({ ...typed, [name]: read(currentTarget.value) });
  return (
    <>
      <div class="heading">
        <h1>Audit trail</h1>
        <div class="actions">
          <a class="button" href={urlOf('audit/export', query)} download>
            Export as CSV
          </a>
        </div>
      </div>
      <Verdicts />
      <div class="filters" role="search">
        <label>
          Text
          <input type="search" onInput={setting('text')} />
        </label>
        {page.visitor?.operator && (
          <label>
            Principal
            <input onInput={setting('principal')} />
          </label>
        )}
        <label>
          Session
          <input onInput={setting('session')} />
        </label>
        <label>
          Event
          <select onChange={setting('event')}>
            <option value="">any</option>
            {EVENTS.map((event) => (
              <option>{event}</option>
            ))}
          </select>
        </label>
        <label>
          Outcome
          <input onInput={setting('outcome')} />
        </label>
        <label>
          Since
          <input type="date" onChange={setting('since', (day) => day && new Date(`${day}T00:00`).toJSON())} />
        </label>
      </div>
      <Lines key={JSON.stringify(query)} query={query} />
    </>
  );
}

function Verdicts(): JSX.Element {
  const loaded = useLoaded<{ items: Verdict[] }>('audit/verdicts');
  return (
    <Loading of={loaded}>
      {({ items }) =>
        items.map(({ trail, lines, unchained, head, problem }) => (
          <p class={problem ? 'banner bad' : 'banner good'} role="status">
            <span>
              <strong>
                {trail ? `The trail ${trail}` : 'The trail'}{' '}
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
        ))
      }
    </Loading>
  );
}

function Lines({ query }: { query: Query }): JSX.Element {
  const first = useLoaded<Page>(withQuery('audit', query));
  const [later, setLater] = useState<Page[]>([]);
  return (
    <Loading of={first}>
      {(newest) => {
        const cursor = (later.at(-1) ?? newest).next_cursor;
        if (newest.entries.length === 0) return <Empty title="No line matches" />;
        return (
          <>
            <table class="audit">
              <thead>
                <tr>
                  {['Time', 'Principal', 'Session', 'What', 'Outcome', 'Details'].map((title) => (
                    <th scope="col">{title}</th>
                  ))}
                </tr>
              </thead>
              <tbody>{[newest, ...later].map(({ entries }) => entries.map((entry) => <Line entry={entry} />))}</tbody>
            </table>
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

function Line({ entry }: { entry: Entry }): JSX.Element {
  const text = (value: unknown = ''): string => (typeof value === 'string' ? value : JSON.stringify(value));
  const details = Object.entries(entry).filter(([key]) => !SHOWN_APART.includes(key));
  const brief = (value: string): string =>
    /^[0-9a-f]{64}$/.test(value) ? value.slice(0, 12) : value.length > 300 ? `${value.slice(0, 300)}…` : value;
  return (
    <tr>
      <td class="soft">
        <Time at={entry.time} />
      </td>
      <td>{text(entry.principal)}</td>
      <td>{text(entry.session)}</td>
      <td>
        {entry.event === 'call' ? '' : `${entry.event} `}
        {text(entry.tool)}
      </td>
      <td>
        <Status value={text(entry.outcome)} />
      </td>
      <td class="details">
        {details.map(([key, value]) => (
          <span>
            <span class="soft">{key}</span> <bdi>{brief(text(value))}</bdi>{' '}
          </span>
        ))}
      </td>
    </tr>
  );
}
