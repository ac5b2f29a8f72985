import type { JSX } from 'preact';
import { useState } from 'preact/hooks';
import type { TimelineEntry } from '../../core/timeline/entry.ts';
import type { ApprovalDetails } from '../../server/console/shapes.ts';
import { counted } from '../format.ts';
import { post } from './api.ts';
import { useAction, useLoaded } from './hooks.ts';
import { dataUrlOf, hasChanges, Outcome, type Picture } from './outcome.tsx';
import { Empty, Loading, Problem, Status, Time } from './parts.tsx';

interface Trial {
  result: TimelineEntry & {
    preview?: string;
    diff?: string;
    exception?: { traceback: string };
    error?: { message: string };
    notices?: string[];
  };
  pictures: Picture[];
}

export function Approval({ id }: { id: string }): JSX.Element {
  const loaded = useLoaded<ApprovalDetails>(`approvals/${encodeURIComponent(id)}`);
  const [decided, setDecided] = useState('');
  const over = decided || (loaded.failure?.code === 'not_found' && 'This request is no longer waiting');
  return (
    <>
      <div class="heading">
        <h1>{loaded.value?.heading ?? 'Request'}</h1>
      </div>
      {over ? (
        <div role="status">
          <Empty title={over}>
            <a href="#/approvals">See what else is waiting</a>
          </Empty>
        </div>
      ) : (
        <Loading of={loaded}>{(request) => <Request request={request} onDecided={setDecided} />}</Loading>
      )}
    </>
  );
}

/** The text is plain and whole, with no colour that could make code look like a comment. The buttons come only after it. */
function Request({ request, onDecided }: { request: ApprovalDetails; onDecided: (said: string) => void }): JSX.Element {
  const { id, principal, asked, expires, parts, digest, canTry, barrier } = request;
  const [[trial, setTrial], [reason, setReason]] = [useState<Trial>(), useState('')];
  const [trying, deciding] = [useAction(), useAction()];
  const decide = (allow: boolean): void =>
    deciding.run(async () => {
      await post(`approvals/${id}/decision`, { digest, allow, reason });
      onDecided(allow ? 'Allowed' : 'Denied');
    });
  return (
    <div class="request">
      <p class="soft">
        Asked by <strong>{principal}</strong> at <Time at={asked} />. It lapses at <Time at={expires} />. A yes is for
        exactly this, once.
      </p>
      {parts.map(({ title, text }) => (
        <section class="card">
          <div class="heading">
            <h2>{title}</h2>
            <span class="soft">{counted(text.split('\n').length, 'line')}</span>
          </div>
          <pre class="code">{text}</pre>
        </section>
      ))}
      {trial && <DryRun {...trial} />}
      <Problem text={trying.problem || deciding.problem} />
      {barrier ? (
        <p class="banner">{barrier}</p>
      ) : (
        <>
          <label>
            If you deny it, a reason for the model
            <input maxLength={2000} onInput={({ currentTarget }) => setReason(currentTarget.value)} />
          </label>
          <div class="actions">
            {canTry && (
              <button
                type="button"
                disabled={trying.busy}
                onClick={() => trying.run(async () => setTrial(await post(`approvals/${id}/dry-run`)))}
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

function DryRun({ result, pictures }: Trial): JSX.Element {
  const { status, preview, diff, exception, error, changes, notices = [] } = result;
  const diffs = diff ? [{ path: result.path ?? '', diff }] : result.diffs;
  return (
    <section class="card" aria-live="polite">
      <div class="heading">
        <h2>Its dry run</h2>
        <Status value={status} />
      </div>
      <Outcome
        of={{ ...result, stdout: result.stdout ?? preview, problem: exception?.traceback ?? error?.message, diffs }}
        pictures={pictures.map(dataUrlOf)}
      />
      <p class="output soft">
        {changes && !hasChanges(changes) && 'It changed no file. '}
        {notices.join(' ')} Nothing was kept, and there was no network. Hostile code can act otherwise in a real run.
      </p>
    </section>
  );
}
