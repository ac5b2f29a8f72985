import { PymcpError } from '../../base/errors.ts';
import { shorten } from '../../base/text.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { normalName } from '../../policy/package-rules.ts';

/** One thing to install. `text` is as the caller wrote it. */
export type Requirement = { text: string } & (
  | { kind: 'named'; name: string; line: string }
  | { kind: 'url'; name: string | undefined; line: string; wheel: boolean }
  | { kind: 'path'; path: string; extras: string; editable: boolean; wheel: boolean }
);

const NAME = '[A-Za-z0-9](?:[A-Za-z0-9._-]*[A-Za-z0-9])?';
const EXTRAS = String.raw`\[[\w.,\s-]*\]`;
const VERSION = String.raw`(?:===?|[<>!~]=|[<>])\s*[\w.*+!-]+`;
// A marker cannot hold a word that starts with a dash, which the installer would take for an option.
const MARKER = String.raw`;(?:[\w.'"()<>=!~*,+]|\s(?!-)|(?<=\w)-)+`;
const HASHES = String.raw`(?:\s+--hash[= ]\w+:[0-9a-fA-F]+)*`;
const NAMED = new RegExp(
  String.raw`^(${NAME})\s*(?:${EXTRAS}\s*)?(?:\(?${VERSION}(?:\s*,\s*${VERSION})*\)?\s*)?(?:${MARKER})?${HASHES}$`,
);
const URL_FORM = new RegExp(
  String.raw`^(?:(${NAME})\s*(?:${EXTRAS}\s*)?@\s*)?((?:git\+)?https?://[^\s;]+)(?:\s*${MARKER})?${HASHES}$`,
  'i',
);
const FILE_URL = new RegExp(String.raw`^(?:${NAME}\s*(${EXTRAS})?\s*@\s*)?file:(?://)?(\S+)$`, 'i');
const ARCHIVE = /\.(whl|zip|tar\.gz|tgz|tar\.bz2)$/i;
const MAX_LENGTH = 40_000;

/** Only what matches one of the forms passes, so that no text can reach the installer as an option. */
export function parseRequirement(given: string, editable = false): Requirement {
  const text = given.trim();
  if (
    text.length > MAX_LENGTH ||
    /(?!\t)[\p{Cc}\u2028\u2029]/u.test(text) ||
    /\s{9}|[^\S \t]\s|\s[^\S \t]/.test(text)
  ) {
    throw invalid(text, 'holds a line break or a control character, or is too long');
  }
  if (text.startsWith('-')) throw invalid(text, 'is an installer option, and none is accepted');
  const [, urlName, url] = URL_FORM.exec(text) ?? [];
  if (url && URL.canParse(url) && !text.endsWith('\\')) {
    if (editable) throw invalid(text, 'is a URL, and only a folder can be editable');
    return {
      kind: 'url',
      text,
      line: text,
      name: urlName && normalName(urlName),
      wheel: /\.whl$/i.test(new URL(url).pathname),
    };
  }
  const [, fileExtras = '', file] = FILE_URL.exec(text) ?? [];
  const [, path = '', extras = ''] = file
    ? ['', unescapePart(file), fileExtras]
    : (new RegExp(`^(.*?)(${EXTRAS})?$`).exec(text) ?? []);
  const name = NAMED.exec(text)?.[1];
  if (name && !ARCHIVE.test(name) && !(editable && path === name))
    return { kind: 'named', text, line: text, name: normalName(name) };
  if (/^[\w+]+:\/\/|@\s*[\w+]+:/.test(text) && !file)
    throw invalid(text, 'is a URL of a kind that cannot be fetched: use https or git+https');
  if (file || editable || ARCHIVE.test(path) || path.startsWith('.') || path.includes('/')) {
    return {
      kind: 'path',
      text,
      path,
      extras: extras.replace(/\s/g, ''),
      editable: editable && !ARCHIVE.test(path),
      wheel: /\.whl$/i.test(path),
    };
  }
  throw invalid(text, 'is not a package name with versions, a URL or a path');
}

/** As many as a call may name, without holding up other callers. */
export async function parseRequirements(texts: string[], editable?: boolean): Promise<Requirement[]> {
  const [requirements, pause] = [[] as Requirement[], timeSlices()];
  for (const text of texts) {
    requirements.push(parseRequirement(text, editable));
    await pause();
  }
  return requirements;
}

export function needsBuilding(requirement: Requirement): boolean {
  return requirement.kind !== 'named' && !requirement.wheel;
}

function invalid(text: string, why: string): PymcpError {
  const hint = 'Give one requirement to an entry, as name, name==version, a URL, or a path such as ./folder.';
  return new PymcpError('invalid_argument', `${JSON.stringify(shorten(text, 200))} ${why}.`, hint);
}
