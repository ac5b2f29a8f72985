import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { PymcpError } from '../base/errors.ts';
import { type Registry, sessionKey } from '../sandbox/registry.ts';
import { controlSocket } from './control-socket.ts';

/** How a server answers another, whose agent wants a session that it holds. `busy` is with a person's work. */
export type Yielding = 'released' | 'busy' | 'has_agent';

const PATIENCE_MS = 20_000;

/** Takes the lease from a server that has the session only for a person. Says whether it got it. */
export async function leaseForAgent(
  registry: Registry,
  stateDir: string,
  { owner, name }: { owner: string; name: string },
): Promise<boolean> {
  const key = sessionKey(owner, name);
  const path = `/api/sessions/${name}/give-way?principal=${encodeURIComponent(owner)}`;
  for (const until = Date.now() + PATIENCE_MS; Date.now() < until; await sleep(50)) {
    const holder = await registry.holderOf(key);
    // One that does not answer has just ended, or is on another machine.
    const answer = holder && (await ask(controlSocket(stateDir, holder), path).catch(() => 'has_agent'));
    if (answer !== 'busy' && (await registry.lease(key))) return true;
    if (answer === 'has_agent') return false;
  }
  throw new PymcpError(
    'session_busy',
    `The user is running a command of their own in the session ${name}, or backing it up. Nothing was done.`,
    'Call again when that has ended.',
  );
}

async function ask(socketPath: string, path: string): Promise<Yielding> {
  const asking = request({ socketPath, path, method: 'POST', agent: false, signal: AbortSignal.timeout(60_000) });
  const [answer] = (await once(asking.end(), 'response')) as [IncomingMessage];
  return ((await json(answer)) as { yielding?: Yielding }).yielding ?? 'has_agent';
}
