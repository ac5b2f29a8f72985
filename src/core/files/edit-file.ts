import { aboutGuess } from '../../base/encodings.ts';
import { PymcpError } from '../../base/errors.ts';
import { collectAfter } from '../../base/memory.ts';
import { MB } from '../../base/text.ts';
import { shownPath } from '../../fs-guard/path.ts';
import { partsOf } from '../approval/parts.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { labelOf } from '../previews.ts';
import type { Uses } from '../services.ts';
import { announceWrite, proposeWrite } from './unseen-writes.ts';

export interface EditArguments {
  path: string;
  old_text: string;
  new_text: string;
  replace_all?: boolean;
  encoding?: string;
}

export const MAX_EDITED_BYTES = 8 * MB;

export async function editFile(
  call: Call,
  { path, old_text: oldText, new_text: newText, replace_all: all = false, encoding }: EditArguments,
  { passedSecrets }: Uses<'passedSecrets'>,
): Promise<Outcome<{ path: string; diff: string; replacements: number }>> {
  const file = call.path(path);
  const shown = shownPath(file);
  const marked = (sign: string, text: string): string => sign + text.replaceAll('\n', `\n${sign}`);
  const change = (): string => `${marked('-', oldText)}\n${marked('+', newText)}`;
  announceWrite(call, file, `edits a file${all ? ' in every such place' : ''}`, change);
  const [{ replaceIn }, { diffOf }] = await Promise.all([import('./editing/replace.ts'), import('./editing/diff.ts')]);
  const { sandbox, edited, version } = await call.gate.pass(async () => {
    const sandbox = await call.sandbox();
    const { body, size, version } = await sandbox.request('read', { path: file, offset: 0, length: MAX_EDITED_BYTES });
    if (size > MAX_EDITED_BYTES)
      throw new PymcpError('too_large', `${shown} is larger than the 8 MB that edit_file takes.`);
    await collectAfter(size);
    const edited = await replaceIn(body, { oldText, newText, all, encoding }, shown);
    const parts = (): Part[] => partsOf({ [`Text to replace (${edited.count} times)`]: oldText, 'New text': newText });
    return { ...proposeWrite(call, file, parts), sandbox, edited, version };
  });
  if (!call.dryRun) {
    call.gate.recordBegun('call');
    const request = { path: file, label: labelOf(call, file), mode: 'replace', version } as const;
    call.notices.push(...(await sandbox.request('write', request, { body: edited.content })).notices);
  }
  const { diff, whole } = await diffOf(edited, shown, (text) => passedSecrets.mask(text));
  if (edited.encoding.guessed)
    call.notices.push(
      `${aboutGuess(shown, edited.encoding)} The diff may show its letters wrongly, but no other byte has changed.`,
    );
  if (!whole) call.notices.push('The diff is too long to show whole.');
  return ok({ path: shown, diff, replacements: edited.count });
}
