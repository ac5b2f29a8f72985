import { PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { formatSeconds } from '../../base/text.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction } from '../previews.ts';
import type { Uses } from '../services.ts';
import { connectTo } from './previews.ts';

export async function openPreview(
  call: Call,
  { port }: { port: number },
  { settings, previews, loopbackOrigin }: Uses<'settings' | 'previews' | 'loopbackOrigin'>,
): Promise<Outcome<{ url?: string; expires?: string; preview?: string }>> {
  if (call.caller.origin !== undefined && !previews.published)
    throw new PymcpError(
      'preview_unavailable',
      'A preview needs a host name of its own, which only `pymcp serve --mode http` with `http.preview_url` has.',
    );
  call.details.port = port;
  const session = await call.session();
  const { preview_secs: seconds } = settings.http;
  const preview =
    `Would give a link to port ${port} of the sandbox, for ${formatSeconds(seconds)}. ` +
    "The user's browser will run the page that the sandbox serves. Such a page can send data out, though the sandbox itself cannot.";
  await call.gate.pass(() => ({ act: destruction(call), preview }));
  await call.sandbox();
  if (!(await connectTo(session, port))?.destroy())
    call.notices.push(`Nothing listens on port ${port} yet. Start the app there, as a process that stays running.`);
  if (call.dryRun) return ok({ preview });
  // Browsers take every name below `localhost` for this machine, and keep their cookies apart.
  const origin = new URL(previews.published ?? `http://localhost:${new URL(await loopbackOrigin()).port}`);
  origin.hostname = `p${randomName(8)}.${origin.hostname}`;
  const ends = Date.now() + seconds * 1000;
  const url = previews.open({ session, port, origin, expires: ends }, settings.sessions.idle_secs * 1000);
  const expires = new Date(ends).toISOString();
  Object.assign(call.details, { host: origin.host, expires });
  return ok({ url, expires });
}
