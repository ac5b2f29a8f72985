import { z } from 'zod';
import { partsOf } from '../core/approval/parts.ts';
import { detectEncoding, encode, type TextEncoding, textEncodings } from '../base/encodings.ts';
import { hasCode, PymcpError } from '../base/errors.ts';
import { formatBytes, MB } from '../base/text.ts';
import { type GuardedPath, shownPath } from '../fs-guard/path.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { defineTool } from './define.ts';
import { bytes, flag, gated, inSession, path } from './fields.ts';
import { labelOf, tooLargeToKeep } from '../core/previews.ts';

export const writeFile = defineTool({
  name: 'write_file',
  title: 'Write a file',
  description:
    'Writes a whole file in one step, and makes its folders. Replacing a file needs `confirm`, and undo reverses it. ' +
    'To change part of a file use edit_file. If the disk limit refuses it, delete files first.',
  effect: 'destroys',
  idempotent: false,
  input: {
    path: path('In the workspace.'),
    content: z
      .string()
      .max(8 * MB)
      .describe('The text, or base64.'),
    encoding: z
      .enum([...textEncodings, 'base64'])
      .optional()
      .describe('Default `utf-8`. `base64` for bytes.'),
    append: flag('Add to the end.'),
    ...inSession,
    ...gated,
  },
  output: { path: z.string(), size: bytes },
  async run({ content, encoding, append, ...args }, call) {
    const file = call.path(args.path);
    const shown = shownPath(file);
    const sandbox = await call.sandbox();
    const present = append || call.dryRun ? await startOf(sandbox, file) : undefined;
    const continues = append && present && present.size > 0;
    const own = continues ? detectEncoding(present.body, present.size === present.body.length) : undefined;
    const body =
      encoding === 'base64' ? fromBase64(content) : fromText(content, encoding ?? own ?? 'utf-8', !continues);
    const replacing = (size: number): string => {
      const final = tooLargeToKeep(size > call.caller.profile.limits.history_file_mb * MB ? [shown] : []);
      return `Would replace ${shown} (${formatBytes(size)}) with ${formatBytes(body.length)}.${final}`;
    };
    if (call.dryRun) {
      const preview =
        present && !append
          ? replacing(present.size)
          : `Would ${present ? 'add' : 'write'} ${formatBytes(body.length)} to ${shown}.`;
      return { path: shown, size: body.length + (continues ? present.size : 0), preview };
    }
    const write = (mode: 'create' | 'replace' | 'append') =>
      sandbox.call('write', { path: file, label: labelOf(call, file), mode }, { body });
    call.gateWrite(file, () =>
      partsOf({ [append ? 'Added to its end' : 'Content']: encoding === 'base64' ? body.toString() : content }),
    );
    let written = await write(append ? 'append' : 'create');
    if (written.exists) {
      call.gateDestruction(replacing(written.size));
      written = await write('replace');
    }
    call.notices.push(...written.notices);
    return { path: shown, size: written.size };
  },
});

async function startOf(sandbox: Sandbox, file: GuardedPath): Promise<{ size: number; body: Buffer } | undefined> {
  try {
    return await sandbox.call('read', { path: file, offset: 0, length: 65_536 });
  } catch (error) {
    if (hasCode(error, 'not_found')) return undefined;
    throw error;
  }
}

function fromBase64(content: string): Buffer {
  const body = Buffer.from(content, 'base64');
  const padding = content.indexOf('=');
  let digits = 0;
  for (let at = 0; at < (padding < 0 ? content.length : padding); at++) {
    const code = content.charCodeAt(at);
    if (code > 32 && code < 128) digits++;
  }
  // Node would skip what it cannot read, and write the rest.
  if (
    /[^\w+/=\s-]/.test(content) ||
    (padding >= 0 && !/^=?$/.test(content.slice(padding + 1).trim())) ||
    digits % 4 === 1
  )
    throw new PymcpError('invalid_argument', '`content` is not base64.');
  return body;
}

function fromText(content: string, encoding: TextEncoding, atStart: boolean): Buffer {
  const marked = atStart && encoding !== 'utf-8' && encoding !== 'windows-1252' && !content.startsWith('\ufeff');
  const body = encode(marked ? `\ufeff${content}` : content, encoding);
  if (!body)
    throw new PymcpError(
      'invalid_argument',
      `\`content\` has a character that ${encoding} lacks.`,
      'Write the file as utf-8.',
    );
  return body;
}
