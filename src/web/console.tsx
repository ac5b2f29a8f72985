import { type JSX, render } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import type { ApprovalRow } from '../server/console/shapes.ts';
import { page, post } from './console/api.ts';
import { Approval } from './console/approval.tsx';
import { Approvals } from './console/approvals.tsx';
import { Audit } from './console/audit.tsx';
import { destinationIn } from './console/files.tsx';
import { useLoaded, useRoute } from './console/hooks.ts';
import { Problem } from './console/parts.tsx';
import { Session } from './console/session.tsx';
import { Sessions } from './console/sessions.tsx';
import { SignIn } from './console/sign-in.tsx';
import { useAction } from './hooks.ts';
import { usePageDrop } from './uploads/drop-zone.tsx';
import { Progress } from './uploads/progress.tsx';
import './console/console.css';

function Console({ name }: { name: string }): JSX.Element {
  const [part = 'sessions', id, ...rest] = useRoute();
  const approvals = useLoaded<{ items: ApprovalRow[] }>('approvals', 2000);
  const waiting = approvals.value?.items.length ?? 0;
  const signingOut = useAction();
  const main = useRef<HTMLElement>(null);
  useEffect(
    () => void (document.title = `${waiting ? `(${waiting}) ` : ''}${part === 'sessions' && id ? id : part} · pymcp`),
    [part, id, waiting],
  );
  // As after a real navigation, the keyboard starts at the new content.
  useEffect(() => main.current?.focus({ preventScroll: true }), [part, id]);
  // A drop goes to the folder that is shown, to that of the file that is shown, or to the workspace.
  const folder = rest.slice(1, rest[0] === 'file' ? -1 : undefined).join('/');
  usePageDrop(part === 'sessions' && id ? destinationIn(id, folder) : undefined);
  const tab = (to: string, label: string, badge = 0): JSX.Element => (
    <a href={`#/${to}`} aria-current={part === to ? 'page' : undefined}>
      {label} {badge > 0 && <span class="count">{badge}</span>}
    </a>
  );
  return (
    <>
      <header class="top">
        <a class="brand" href="#/sessions">
          pymcp
        </a>
        <nav aria-label="Main">
          {tab('sessions', 'Sessions')}
          {tab('approvals', 'Approvals', waiting)}
          {tab('audit', 'Audit')}
        </nav>
        <span class="soft who">{name}</span>
        <button
          type="button"
          class="quiet"
          onClick={() => signingOut.run(() => post('sign-out').then(() => location.reload()))}
        >
          Sign out
        </button>
      </header>
      <main ref={main} tabIndex={-1}>
        <Problem text={signingOut.problem && `You are still signed in, as signing out failed. ${signingOut.problem}`} />
        <Progress then="The agent's next result names them." inConsole />
        {part === 'audit' ? (
          <Audit />
        ) : part === 'approvals' ? (
          id ? (
            <Approval key={[id, ...rest].join()} ids={[id, ...rest]} waiting={approvals} />
          ) : (
            <Approvals loaded={approvals} />
          )
        ) : id ? (
          <Session key={id} name={id} route={rest} />
        ) : (
          <Sessions />
        )}
      </main>
    </>
  );
}

const { visitor } = page;
// A link that is pasted into an open tab changes only the fragment.
addEventListener('hashchange', () => location.hash.startsWith('#key=') && location.reload());
render(
  visitor && !location.hash.startsWith('#key=') ? <Console name={visitor.name ?? visitor.principal} /> : <SignIn />,
  document.body.appendChild(document.createElement('div')),
);
