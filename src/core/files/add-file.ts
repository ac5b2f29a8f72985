import type { Readable } from 'node:stream';
import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { sendTo } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import type { UploadTarget } from '../links.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { reported } from './transfer.ts';
import { refuseUnseenWrites } from './unseen-writes.ts';

export interface AddArguments extends UploadTarget {
  /** Below the folder. */
  name: string;
  size: number;
  body: () => Readable;
}

/** A new file from a person. It replaces nothing, and the model's next result names it. */
export async function addFile(
  call: Call,
  { folder, label: words, name, size, body }: AddArguments,
  { events }: Uses<'events'>,
): Promise<Outcome<{ path: string; size: number }>> {
  const { path } = await reported(call, events, 'in', async () => {
    if (name.split('/').some((part) => /^\.{0,2}$/.test(part)) || name.split('/').length > 100)
      throw new PymcpError(
        'invalid_path',
        `"${shorten(name, 200)}" is not the name of a file below the link's folder.`,
        'Add the name of the file to the end of the link.',
      );
    call.path(`${folder}/${name}`);
    const sandbox = await (await call.session({ mustExist: true })).sandbox();
    refuseUnseenWrites(call);
    // Files that come together share the first one's checkpoint.
    const label = `${words}\0${call.id}`;
    return {
      bytes: size,
      ...(await sendTo(sandbox, 'add', { path: folder, name, size, label }, body(), call.caller.signal)),
    };
  });
  await call.opened?.inbox.add({ uploads: [path], uploaded: 1 });
  return ok({ path, size });
}
