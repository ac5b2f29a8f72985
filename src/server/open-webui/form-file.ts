import { mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import busboy from 'busboy';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { randomName } from '../../base/files.ts';
import { MB } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { bodyOf } from '../http/bodies.ts';
import type { RequestContext } from '../http/context.ts';

export interface FormFile {
  name: string;
  size: number;
  body: () => Readable;
}

/** The one file of a multipart form. Its size is known only at its end, so it waits in a file that has no name. */
export async function withFormFile<T>(context: RequestContext, use: (file: FormFile) => Promise<T>): Promise<T> {
  const folder = join(context.core.settings.stateDir, 'cache');
  const path = join(folder, `upload-${randomName()}`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const spool = await open(path, 'wx+', 0o600);
  try {
    await rm(path);
    const name = await receive(context, (content) => spool.writeFile(content as never));
    const { size } = await spool.stat();
    return await use({ name, size, body: () => spool.createReadStream({ start: 0, autoClose: false }) });
  } finally {
    await spool.close();
  }
}

/** Returns the file's name. */
async function receive(context: RequestContext, keep: (content: Readable) => Promise<void>): Promise<string> {
  let kept: Promise<string> | undefined;
  try {
    const form = busboy({ headers: context.request.headers, defParamCharset: 'utf8' });
    form.on('file', (_, content, { filename = '' }) => {
      if (kept) return void form.destroy(new Error('it has more than one file'));
      // That is how a browser writes a quote there.
      kept = keep(content).then(() => filename.replaceAll('%22', '"'));
      kept.catch((error: unknown) => form.destroy(error as Error));
    });
    await pipeline(bodyOf(context, context.profile.limits.disk_mb * MB), form);
    if (kept) return await kept;
    throw new Error('it has no file');
  } catch (error) {
    kept?.catch(ignore);
    if (error instanceof PymcpError) throw error;
    throw new PymcpError(
      'invalid_argument',
      `The upload cannot be read: ${messageOf(error)}.`,
      'Send a form with one file.',
    );
  }
}
