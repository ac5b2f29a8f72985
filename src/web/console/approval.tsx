import type { JSX } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { ApprovalDetails, ApprovalRow } from '../../server/console/shapes.ts';
import { counted } from '../format.ts';
import { useAction, useAsync } from '../hooks.ts';
import { get, post } from './api.ts';
import { bySession, type Waiting } from './approvals.tsx';
import { DryRun, type Trial } from './dry-run.tsx';
import { Loading, Person, Problem, Status, Time } from './parts.tsx';

const pathOf = (id: string): string => `approvals/${encodeURIComponent(id)}`;

/** One request, or several steps of a session, each of them whole. */
export function Approval({ ids, waiting }: { ids: string[]; waiting: Waiting }): JSX.Element {
  const key = ids.join();
  const loaded = useAsync(key, () => Promise.all(ids.map((id) => get<ApprovalDetails>(pathOf(id)))));
  const states = useAsync(
    key,
    () => Promise.all(ids.map((id) => get<ApprovalRow>(`${pathOf(id)}/state`))),
    () => Math.max(1000, 400 * ids.length),
  );
  const all = useAction();
  const reload = (): void => [states, waiting].forEach((each) => each.reload());
  const requests = loaded.value?.map((each, at) => ({ ...each, ...states.value?.[at] })) ?? [];
  const open = requests.filter(({ state, barrier }) => state === 'waiting' && !barrier);
  const groups = bySession(waiting.value?.items.filter(({ id }) => !ids.includes(id)) ?? []);
  const isOwn = ([row]: ApprovalRow[]): boolean =>
    row?.principal === requests[0]?.principal && row?.session === requests[0]?.session;
  const rows = groups.find(isOwn) ?? groups[0] ?? [];
  const next = rows.find(({ sent }) => sent > (requests.at(-1)?.sent ?? 0)) ?? rows[0];
  const allowAll = async (): Promise<void> => {
    for (const { id, digest } of open) await post(`${pathOf(id)}/decision`, { digest, allow: true }).finally(reload);
  };
  return (
    <>
      <div class="heading">
        <h1>
          {ids.length > 1 ? `${ids.length} steps, in the order in which they run` : (requests[0]?.heading ?? 'Request')}
        </h1>
      </div>
      <Loading of={loaded}>
        {() =>
          requests.map((request, at) => (
            <Request
              key={request.id}
              request={request}
              number={ids.length > 1 ? at + 1 : undefined}
              onDecided={reload}
            />
          ))
        }
      </Loading>
      <Problem text={all.problem || (loaded.value && states.failure?.message)} />
      <div class="actions deciding">
        <a href="#/approvals">See all requests</a>
        {next && (
          <a class="button" href={`#/approvals/${next.id}`}>
            Next request
          </a>
        )}
        {ids.length > 1 && open.length > 0 && (
          <button type="button" class="primary" disabled={all.busy} onClick={() => all.run(allowAll)}>
            Allow the {open.length} shown
          </button>
        )}
      </div>
    </>
  );
}

interface RequestProps {
  request: ApprovalDetails;
  /** Its place, where several are shown. */
  number?: number;
  onDecided: () => void;
}

/** The text is plain and whole, with no colour that could make code look like a comment. The buttons come only after it. */
function Request({ request, number, onDecided }: RequestProps): JSX.Element {
  const { id, principal, name, heading, state, asked, expires, parts, digest, canTry, barrier, waitsFor } = request;
  const [[trial, setTrial], [reason, setReason]] = [useState<Trial>(), useState('')];
  const [trying, deciding] = [useAction(), useAction()];
  const decide = (allow: boolean): void =>
    deciding.run(() => post(`${pathOf(id)}/decision`, { digest, allow, reason }).finally(onDecided));
  return (
    <div class="request">
      {number && (
        <h2>
          {number}. {heading}
        </h2>
      )}
      <p class="soft">
        Asked by <Person id={principal} name={name} /> at <Time at={asked} />.
        {state === 'waiting' && (
          <>
            {' '}
            It lapses at <Time at={expires} />. An approval is for exactly this, once.
            {waitsFor && ` It runs only after an earlier call, ${waitsFor}.`}
          </>
        )}
      </p>
      {parts.map(({ title, text }) => (
        <section class={/^This (was sent|call was allowed)/.test(title) ? 'card warning' : 'card'}>
          <div class="heading">
            <h2>{title}</h2>
            <span class="soft">{counted(text.trimEnd().split('\n').length, 'line')}</span>
          </div>
          <pre class="code">{text}</pre>
        </section>
      ))}
      {trial && <DryRun {...trial} isEarly={waitsFor !== undefined} />}
      <Problem text={trying.problem || deciding.problem} />
      {state !== 'waiting' ? (
        <Fate of={request} takesFocus={deciding.hasRun} />
      ) : barrier ? (
        <p class="banner">{barrier}</p>
      ) : (
        <>
          <label>
            If you deny it, a reason for the model
            <input maxLength={2000} onInput={({ currentTarget }) => setReason(currentTarget.value)} />
          </label>
          <div class="actions deciding">
            {canTry && (
              <button
                type="button"
                disabled={trying.busy}
                onClick={() => trying.run(async () => setTrial(await post(`${pathOf(id)}/dry-run`)))}
              >
                {trying.busy ? 'Trying…' : 'Dry run'}
              </button>
            )}
            <button type="button" class="danger" disabled={deciding.busy} onClick={() => decide(false)}>
              Deny
            </button>
            <button type="button" class="primary" disabled={deciding.busy || trying.busy} onClick={() => decide(true)}>
              Allow
            </button>
          </div>
        </>
      )}
    </div>
  );
}

const ANSWERS = { waiting: '', allowed: 'Allowed', denied: 'Denied', lapsed: 'Lapsed', withdrawn: 'Withdrawn' };

/** It stands where the buttons were, so the keyboard continues from here. */
function Fate({ of, takesFocus }: { of: ApprovalRow; takesFocus: boolean }): JSX.Element {
  const { state, decidedBy, closed = 0, reason, next, waitsFor, status } = of;
  const own = useRef<HTMLParagraphElement>(null);
  useEffect(() => (takesFocus ? own.current?.focus() : undefined), []);
  return (
    <p class="banner" role="status" tabIndex={-1} ref={own}>
      <span>
        <strong>{ANSWERS[state]}</strong>
        {decidedBy && (
          <>
            {' '}
            by <Person id={decidedBy.principal} name={decidedBy.name} />
          </>
        )}{' '}
        at <Time at={closed} />. {reason && <bdi>The reason: {reason} </bdi>}
        {next ? (
          <>
            Something changed before it could run. <a href={`#/approvals/${next}`}>See the request that replaced it</a>.
          </>
        ) : state !== 'allowed' ? (
          'Nothing was done.'
        ) : status ? (
          <>
            Its call: <Status value={status} />
          </>
        ) : (
          waitsFor && `It waits for an earlier call, ${waitsFor}.`
        )}
      </span>
    </p>
  );
}
