import { stringifyExact } from '../../base/big-integers.ts';
import { shownPath } from '../../fs-guard/path.ts';
import type { RunRequest } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Part } from './question.ts';

/** Those that have a text. */
export function partsOf(texts: Record<string, string | undefined>): Part[] {
  return Object.entries(texts).flatMap(([title, text]) => (text ? { title, text } : []));
}

/** All that a caller gives a run beside its code. Values are JSON, so that none can pass for two. */
export function inputsOf(request: Partial<RunRequest>): Part[] {
  const named = (values: object = {}): string =>
    Object.entries(values)
      .map(([name, value]) => `${JSON.stringify(name)}: ${stringifyExact(value)}`)
      .join('\n');
  const listed = (items: string[] = []): string => items.map((item) => JSON.stringify(item)).join('\n');
  return partsOf({
    'Script (script_path)': request.script_path && listed([shownPath(request.script_path)]),
    'Arguments (args)': listed(request.args),
    'Environment variables (env)': named(request.env),
    'Variables set first (globals)': named(request.globals),
    'Working folder (cwd)': request.cwd && listed([request.cwd]),
    'Folders to import from': listed(request.path),
    'Standard input (stdin)': request.stdin,
  });
}

/** What tools have written since the last approval. A run that names `count` is refused if they have written more. */
export async function unreviewedFiles(sandbox: Sandbox): Promise<{ parts: Part[]; count: number }> {
  const { files, count, body } = await sandbox.request('unreviewed', {});
  const title = `Files that tools have changed since the last approved run, which code can load (${files})`;
  const text = body.toString().replace(/\n$/, '');
  // Each file's heading has its hash. Whether it is new depends on which run was approved last.
  const claims = text
    .split('\n')
    .flatMap((line) =>
      line.startsWith('=== ') ? line.replace(/: (new|changed), (?=\d+ bytes \(SHA-256 \w+\)$)/, ': ') : [],
    );
  return { parts: text ? [{ title, text, claims }] : [], count };
}

/** Whether it is the claim for a file at or below that path. */
export function isAboutPath(claim: string, path: string): boolean {
  return !path.includes("'") && (claim.startsWith(`=== '${path}': `) || claim.startsWith(`=== '${path}/`));
}
