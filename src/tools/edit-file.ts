import { z } from 'zod';
import { partsOf } from '../core/approval/parts.ts';
import { PymcpError } from '../base/errors.ts';
import { collectAfter } from '../base/memory.ts';
import { MB } from '../base/text.ts';
import { shownPath } from '../fs-guard/path.ts';
import { defineTool } from './define.ts';
import { count, flag, gated, inSession, path } from './fields.ts';
import { labelOf } from '../core/previews.ts';

const MAX_BYTES = 8 * MB;

export const editFile = defineTool({
  name: 'edit_file',
  title: 'Edit a file',
  description:
    'Replaces exact text in a file of up to 8 MB, keeping its encoding, line ends and mode, and returns the diff. Undo reverses it. ' +
    'If the text matches nowhere or more than once nothing changes, and the error says how to pick it.',
  effect: 'destroys',
  idempotent: false,
  input: {
    path: path('In the workspace.'),
    old_text: z.string().min(1).max(MAX_BYTES).describe('The text as it stands. No pattern.'),
    new_text: z.string().max(MAX_BYTES).describe('What replaces it.'),
    replace_all: flag('Replace every match.'),
    ...inSession,
    dry_run: gated.dry_run,
  },
  output: { path: z.string(), diff: z.string(), replacements: count },
  async run(args, call) {
    const file = call.path(args.path);
    const shown = shownPath(file);
    const sandbox = await call.sandbox();
    const { body, size, version } = await sandbox.call('read', { path: file, offset: 0, length: MAX_BYTES });
    if (size > MAX_BYTES) throw new PymcpError('too_large', `${shown} is larger than the 8 MB that edit_file takes.`);
    await collectAfter(size);
    const [{ replaceIn }, { diffOf }] = await Promise.all([
      import('../core/files/editing/replace.ts'),
      import('../core/files/editing/diff.ts'),
    ]);
    const edited = await replaceIn(
      body,
      { oldText: args.old_text, newText: args.new_text, all: args.replace_all ?? false },
      shown,
    );
    if (!call.dryRun) {
      call.gateWrite(file, () =>
        partsOf({ [`Text to replace (${edited.count} times)`]: args.old_text, 'New text': args.new_text }),
      );
      call.runtime.audit.require(call.entry('call', 'begun'));
      const request = { path: file, label: labelOf(call, file), mode: 'replace', version } as const;
      call.notices.push(...(await sandbox.call('write', request, { body: edited.content })).notices);
    }
    const { diff, whole } = await diffOf(edited, shown, (text) => call.runtime.passedSecrets.mask(text));
    if (!whole) call.notices.push('The diff is too long to show whole.');
    return { path: shown, diff, replacements: edited.count };
  },
});
