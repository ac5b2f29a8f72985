import type { Writable } from 'node:stream';
import { html } from 'hono/html';
import { PymcpError } from '../../base/errors.ts';
import type { Call } from '../../core/call.ts';
import type { Caller } from '../../core/caller.ts';
import { type Download, downloadFiles } from '../../core/files/download.ts';
import { failureOf, ok, type Outcome } from '../../core/outcome.ts';
import type { Services } from '../../core/services.ts';
import type { RequestContext } from '../http/context.ts';
import { DOWNLOAD_HEADERS } from '../http/file-routes.ts';
import { sendFailure } from '../http/responses.ts';

/** A page or drawing that a sandbox made: with no origin and no network, and no script unless the person asks. */
export async function sendFrame(
  { core, url, response }: RequestContext,
  caller: Caller,
  session: string,
  path: string,
): Promise<void> {
  const [scripts, isDrawing] = [url.searchParams.has('scripts'), /\.svg$/i.test(path)];
  const policy = [
    ...(scripts ? ['sandbox allow-scripts', "script-src 'unsafe-inline' 'unsafe-eval' data:"] : ['sandbox']),
    "default-src 'none'; style-src 'unsafe-inline' data:; img-src data: blob:; font-src data:; media-src data:",
    "form-action 'none'; base-uri 'none'; frame-ancestors 'self'",
  ];
  const begin = (): Writable =>
    response.writeHead(200, {
      ...DOWNLOAD_HEADERS,
      'content-type': isDrawing ? 'image/svg+xml' : 'text/html; charset=utf-8',
      'content-security-policy': policy.join('; '),
      'x-dns-prefetch-control': 'off',
      'referrer-policy': 'no-referrer',
    });
  const open = ({ length }: Download): Writable => {
    if (length === undefined) throw new PymcpError('is_a_directory', 'That is a folder.');
    return begin();
  };
  const operation = async (call: Call, _: object, services: Services): Promise<Outcome> => {
    if (isDrawing) return downloadFiles(call, { path, open }, services);
    await call.session({ mustExist: true });
    const page = await (await import('../../core/showing/page.ts')).readPage(call, path, { scripts });
    const lacks = call.notices.map((notice) => html`<hr><p style="font: 13px sans-serif">${notice}</p>` as string);
    begin().end(page.html + lacks.join(''));
    return ok({});
  };
  const { result } = await core.run({ caller, name: 'download', operation, args: { session } });
  if (result.status !== 'ok') sendFailure(response, failureOf(result));
}
