import type { Readable } from 'node:stream';
import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { sendTo } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import type { UploadTarget } from '../links.ts';
import { ok, type Outcome } from '../outcome.ts';
import { destruction } from '../previews.ts';
import type { Uses } from '../services.ts';
import { reported } from './transfer.ts';
import { refuseUnseenWrites } from './unseen-writes.ts';

export interface AddArguments extends UploadTarget {
  /** Below the folder. With a slash at its end, it is an empty folder. */
  name: string;
  /** Only in the console. */
  replace?: boolean;
  size: number;
  body: () => Readable;
}

/** A file from a person. It replaces nothing unasked, and the model's next result names it. */
export async function addFile(
  call: Call,
  { folder, label: words, name, size, body, replace = false }: AddArguments,
  { events }: Uses<'events'>,
): Promise<Outcome<{ path: string; size: number }>> {
  call.upload = {};
  const placed = await reported(call, events, 'in', async () => {
    const parts = (size === 0 ? name.replace(/\/$/, '') : name).split('/');
    if (parts.some((part) => /^\.{0,2}$/.test(part)) || parts.length > 100)
      throw new PymcpError(
        'invalid_path',
        `"${shorten(name, 200)}" is not the name of a file below the link's folder.`,
        'Add the name of the file to the end of the link.',
      );
    const target = call.path(`${folder}/${name}`);
    const sandbox = await (await call.session({ mustExist: true })).sandbox();
    if (replace)
      await call.gate.pass(() => ({ act: destruction(call), preview: `Would replace ${shownPath(target)}.` }));
    refuseUnseenWrites(call);
    // Files that come together share the first one's checkpoint.
    const label = `${words}\0${call.id}`;
    return {
      bytes: size,
      ...(await sendTo(sandbox, 'add', { path: folder, name, size, replace, label }, body(), call.caller.signal)),
    };
  });
  call.upload = { placed };
  await call.opened?.inbox.add({ uploads: [placed.path], uploaded: 1 });
  return ok({ path: placed.path, size });
}
