import type { CallToolResult } from '@modelcontextprotocol/server';
import type { ErrorFields } from '../../base/errors.ts';
import type { Answer } from '../../core/outcome.ts';
import type { Settings } from '../../policy/settings.ts';
import type { Changes } from '../../sandbox/messages.ts';

const NO_ERRORS = ['ok', 'running'];
/** What a model meets in ordinary debugging. */
const EVERYDAY = ['raised', 'timeout', 'needs_confirmation'];

/** Some clients show the model only the text and some only the fields, so each says everything. */
export function toolResult(
  { result, pictures }: Answer,
  settings: Pick<Settings, 'structured_output' | 'errors_as_results'>,
): CallToolResult {
  return {
    content: [
      { type: 'text', text: textOf(result) },
      ...pictures.map((picture) => ({ type: 'image' as const, ...picture })),
    ],
    ...(settings.structured_output && { structuredContent: result }),
    isError: !(NO_ERRORS.includes(result.status) || (settings.errors_as_results && EVERYDAY.includes(result.status))),
  };
}

type Section = (value: never) => string;

const block = (title: string) => (text: string) => text && `--- ${title} ---\n${text}`;
const plain = (text: string): string => text;

/** The fields that are text to read, in the order in which they are shown. */
const SECTIONS: Record<string, Section> = {
  error: ({ code, message, next_step }: ErrorFields) => `Error (${code}): ${message}\nNext step: ${next_step}`,
  preview: plain,
  earlier_output: (text: string) =>
    text && `${block('earlier output, from between calls')(text.trimEnd())}\n--- end ---`,
  stdout: plain,
  stderr: block('stderr'),
  result: (text: string) => (text.includes('\n') ? `=>\n${text}` : `=> ${text}`),
  exception: ({ traceback }: { traceback: string }) => traceback,
  changes: describeChanges,
  diffs: (diffs: { diff: string }[]) => diffs.map(({ diff }) => diff).join('\n'),
  diff: plain,
  log: block('log'),
  matches: (matches: { path: string; line?: number; text?: string; context?: boolean }[]) =>
    matches
      .map(({ path, line, text, context }) => (line ? [path, line, text].join(context ? '-' : ':') : path))
      .join('\n') || 'Nothing matches.',
  content: plain,
};

function textOf(fields: Record<string, unknown>): string {
  const parts: string[] = [];
  for (const key in SECTIONS) if (key in fields) parts.push(SECTIONS[key]?.(fields[key] as never) ?? '');
  const brief: string[] = [];
  for (const [key, value] of Object.entries(fields)) {
    if (key in SECTIONS || saysNothing(key, value)) continue;
    if (typeof value !== 'object') brief.push(`${key}: ${String(value as string)}`);
    else if (key === 'notices') parts.push(...(value as string[]).map((notice) => `Notice: ${notice}`));
    else
      parts.push(
        `${key}:${Array.isArray(value) && value.length > 0 ? value.map((item) => `\n${JSON.stringify(item)}`).join('') : ` ${JSON.stringify(value)}`}`,
      );
  }
  const body = parts.map((part) => (part === '' || part.endsWith('\n') ? part : `${part}\n`)).join('');
  return `${body}[${brief.join(', ')}]`;
}

function saysNothing(key: string, value: unknown): boolean {
  if (key === 'images' || key === 'packages' || key === 'unavailable') return (value as string[]).length === 0;
  return key === 'result_json' || (key === 'exit_code' && value === 0) || (key === 'state_lost' && value === false);
}

function describeChanges(changes: Changes): string {
  const lines = (['created', 'modified', 'deleted'] as const).flatMap((kind) => {
    const more = changes.counts[kind] - changes[kind].length;
    const rest = changes[kind].length < 100 ? ` (${changes.counts[kind]} in all)` : ` and ${more} more`;
    return changes.counts[kind] > 0 ? `${kind}: ${changes[kind].join(', ')}${more > 0 ? rest : ''}` : [];
  });
  return lines.join('\n');
}
