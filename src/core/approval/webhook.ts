import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../../base/errors.ts';
import type { Fetch } from '../../gateway/fetch.ts';
import type { Log } from '../../telemetry/log.ts';
import type { ConsoleRequest } from './approvals.ts';

const PAUSES_MS = [0, 1000, 10_000];

/** Says that a request waits, and nothing of what it holds. Slack and similar show `text`. */
export async function announce(
  webhook: string,
  pending: ConsoleRequest,
  name: string | undefined,
  fetch: Fetch,
  log: Log,
): Promise<void> {
  const { id, principal, session, tool, link: url, expires, signal } = pending;
  // The person chose their name, and a chat would take these for markup.
  const who = name ? `\`${name.replace(/[`<>&]/g, ' ')}\` (\`${principal}\`)` : `\`${principal}\``;
  const text = `${who} asks to run \`${tool}\`, which needs approval: ${url}`;
  const body = JSON.stringify({
    text,
    id,
    principal,
    name,
    session,
    tool,
    url,
    expires: new Date(expires).toISOString(),
  });
  let reason = '';
  for (const pause of PAUSES_MS) {
    if (pause) await sleep(pause, undefined, { ref: false });
    if (signal.aborted) return;
    try {
      const headers = { 'content-type': 'application/json' };
      const answer = await fetch(webhook, {
        method: 'POST',
        headers,
        body,
        redirect: 'manual',
        signal: AbortSignal.timeout(10_000),
      });
      await answer.body?.cancel();
      if (answer.ok) return;
      reason = `it answered ${answer.status}`;
    } catch (error) {
      reason = messageOf((error as Error).cause ?? error);
    }
  }
  log.warn('The webhook could not be reached. The request is still waiting in the console.', { reason });
}
