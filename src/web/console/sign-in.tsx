import type { JSX } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { useAction } from '../hooks.ts';
import { page, send, withQuery } from './api.ts';
import { Problem } from './parts.tsx';

export function SignIn(): JSX.Element {
  const { ways, base, problem } = page;
  const [token, setToken] = useState('');
  const action = useAction();
  const signIn = (given: Record<string, string>): void =>
    action.run(async () => {
      await send(`${base}/sign-in`, { method: 'POST', body: new URLSearchParams(given) });
      history.replaceState(null, '', base + location.hash);
      location.reload();
    });
  useEffect(() => {
    const key = /^#key=(\w+)/.exec(location.hash)?.[1];
    if (!key) return;
    history.replaceState(null, '', base);
    signIn({ key });
  }, []);
  return (
    <main class="sign-in">
      <h1>pymcp</h1>
      <p class="soft">See what your agents run, approve it, and take it back.</p>
      <Problem text={action.problem || problem} />
      {ways.provider && (
        <a class="button primary" href={withQuery(`${base}/sign-in`, { page: location.hash.slice(1) })}>
          Sign in with your company
        </a>
      )}
      {ways.token ? (
        <form onSubmit={(event) => (event.preventDefault(), signIn({ token: token.trim() }))}>
          <label>
            Token
            <input
              type="password"
              autocomplete="current-password"
              required
              onInput={({ currentTarget }) => setToken(currentTarget.value)}
            />
          </label>
          <button type="submit" class={ways.provider ? '' : 'primary'} disabled={action.busy}>
            Sign in with a token
          </button>
          <p class="soft">A token shows its sessions, but cannot approve anything.</p>
        </form>
      ) : (
        <p role="status">
          {action.busy ? (
            'Signing in…'
          ) : (
            <>
              Open the link that <code>pymcp console</code> prints. Press Enter there for a new one.
            </>
          )}
        </p>
      )}
    </main>
  );
}
