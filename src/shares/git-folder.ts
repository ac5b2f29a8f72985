import { decodeFile } from '../base/encodings.ts';

// What a copy of `.git` keeps. All else stays behind, since hooks and settings can run programs or hold a token.

const KEPT_ENTRY =
  /^((ORIG_|MERGE_)?HEAD|MERGE_MSG|index|sharedindex\.\w+|config|packed-refs|shallow|(refs|reftable|objects)(\/.*)?|info(\/(exclude|sparse-checkout))?)$/s;
const KEPT_SETTING =
  /^(core\.(repositoryformatversion|filemode|bare|autocrlf|eol|symlinks|precomposeunicode|sparsecheckout\w*|worktree)|extensions\.(objectformat|refstorage|partialclone)|index\.\w+|user\.(name|email)|branch\.(remote|merge)|(remote|submodule)\.(url|fetch|active|promisor))$/;

/** By its path in `.git`. */
export function isKeptEntry(path: string): boolean {
  return KEPT_ENTRY.test(path) && !/\.lock$|^objects\/info\/(http-)?alternates$/.test(path);
}

export function withoutSecrets(config: Buffer): Buffer {
  const lines: string[] = [];
  let [heading, section] = ['', ''];
  for (const line of decodeFile(config).replaceAll('\\\n', '').split('\n')) {
    const [, opening, name, rest = line] = /^\s*(\[([\w-]+)(?:\s+"[^"]*")?\])(.*)$/.exec(line) ?? [];
    if (/^\s*\[/.test(line)) [heading, section] = [opening ?? '', name?.toLowerCase() ?? ''];
    const [, key = '', value = ''] = /^\s*([\w-]+)\s*=\s*(.*)$/.exec(rest) ?? [];
    if (!KEPT_SETTING.test(`${section}.${key.toLowerCase()}`)) continue;
    if (heading) lines.push(withoutLogin(heading));
    lines.push(`\t${key} = ${withoutLogin(value)}`);
    heading = '';
  }
  return Buffer.from(lines.map((line) => `${line}\n`).join(''));
}

export function hashOf(config: Buffer | undefined): 'sha1' | 'sha256' {
  return /^\s*objectformat\s*=\s*sha256/im.test(config?.toString() ?? '') ? 'sha256' : 'sha1';
}

function withoutLogin(text: string): string {
  return text.replace(/(?<=:\/\/)(?:.*@)?([^?\s"]*)(?:\?[^\s"]*)?/, '$1');
}
