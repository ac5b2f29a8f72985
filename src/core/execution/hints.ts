import { detectEncoding } from '../../base/encodings.ts';
import { PymcpError } from '../../base/errors.ts';
import { listed, shorten } from '../../base/text.ts';
import { isWithin, WORKSPACE } from '../../fs-guard/path.ts';
import { notAllowed } from '../../gateway/requestable.ts';
import type { Profile, Share } from '../../policy/profile.ts';

/** The Debian packages behind programs and libraries that Python packages look for. Those of `full` are marked. */
const SUPPLIED: [sign: RegExp, debian: string, inFull: boolean][] = [
  [/ExecutableNotFound|"dot" not found/, 'graphviz', true],
  [
    /(cannot load|no) library.{0,40}(pango|gobject|cairo|harfbuzz)/i,
    'libpangoft2-1.0-0 libharfbuzz-subset0 libcairo2',
    true,
  ],
  [/find ffmpeg|MovieWriter ffmpeg unavailable/, 'ffmpeg', true],
  [/ChromeNotFoundError|Kaleido requires Google Chrome/, 'chromium', true],
  [/No pandoc was found/, 'pandoc', true],
  [/TesseractNotFoundError/, 'tesseract-ocr', false],
  [/PDFInfoNotInstalledError/, 'poppler-utils', false],
  [/latex could not be found/, 'texlive-latex-extra dvipng cm-super', false],
];
const IN_FULL = [
  'dot',
  'neato',
  'ffmpeg',
  'ffprobe',
  'pandoc',
  'soffice',
  'libreoffice',
  'gcc',
  'g++',
  'cc',
  'c++',
  'make',
];
const NO_PROGRAM = /([\w.+-]{1,40}): (?:command )?not found|FileNotFoundError\n.*directory: '([\w+-]{1,40})'/;
const UNREACHABLE = /Connection refused|Network is unreachable|in name resolution|ProxyError|ConnectError/;

const NO_NETWORK = 'A dry run has no network, not even to allowed hosts. Preview only the part that needs none.';
export const USE_FULL =
  'Ask the operator to run `pymcp setup --full`, and then use a new session with `environment: "full"`.';
const USE_IMPORT =
  'To read a private file of a share, or to change one, bring it into the workspace with import_files.';
const useApt = (names: string): string => `Ask the operator to run \`pymcp setup --apt ${names}\`.`;

/** What to do instead, for the failures that come of this not being a notebook on the user's own machine. */
export function hintsFor(said: string, profile: Profile, dryRun = false): string[] {
  const { shares } = profile;
  const lost =
    /(?:No such file or directory|Permission denied|Read-only file system|non-existent directory): '(\/[^'\n]*)'/.exec(
      said,
    )?.[1];
  return [
    missingPart(said),
    dryRun ? UNREACHABLE.test(said) && NO_NETWORK : refusedByLibpq(said, profile),
    lost && misplaced(lost, shares),
    lost && /Permission denied/.test(said) && shares.some((share) => isWithin(lost, share.path)) && USE_IMPORT,
    /externally-managed-environment|No module named pip\b|\b(pip3?|conda): (command )?not found|No matching distribution found/.test(
      said,
    ) && 'pip cannot install from here. Call install_packages, or pass `dependencies`.',
    /nltk\.download\(|\[E050\] Can't find model/.test(said) &&
      'A data set or model is missing, and only allowed hosts can be reached. Ask the user to bring it in by request_upload, or the operator to add its host to PYMCP_ALLOW_HOSTS.',
  ].filter((hint) => typeof hint === 'string');
}

/** For bytes that Python could not decode, in the names that it has. */
export function encodingHint(bytes: Buffer): string {
  const found = detectEncoding(bytes, false);
  if (!found) return 'Those bytes are not text. Open the file as binary, or with the reader for its format.';
  const name = found.guessed ? found.name : found.name.replace('-bom', '-sig').replace(/[lb]e$/, '');
  const check = found.guessed ? ' That is a guess, so check that the letters look right.' : '';
  return `The text's encoding seems to be ${name}, so try \`encoding='${name}'\`.${check}`;
}

/** Where a path of the host is in the sandbox, if it is shared. */
export function inShare(path: string, shares: Share[]): string | undefined {
  const plain = (each: string): string => each.replaceAll('\\', '/');
  const share = shares.find(({ hostPath }) => isWithin(plain(path), plain(hostPath)));
  return share && share.path + plain(path).slice(share.hostPath.length);
}

/** Code can take the note in a hidden file for its data. */
export function hiddenIn(code: string, hiddenNames: string[]): string[] {
  const words = new Set(hiddenNames.length > 0 && /\/mnt\b/.test(code) ? code.split(/[^\w.+-]+/) : []);
  const named = hiddenNames.filter((name) => name.includes('.') && words.has(name));
  return named.length > 0
    ? [`In a share, ${listed(named)} is hidden as a credential, and reads as a one-line note.`]
    : [];
}

export function closedInShare({ code, message }: PymcpError): PymcpError {
  return new PymcpError(code, message, `${USE_IMPORT} The user can also use \`pymcp cp\`.`);
}

/** It connects in C, where the worker does not see the port. */
function refusedByLibpq(said: string, { hosts: rules, mayRequest }: Profile): string | undefined {
  const [, name, port] =
    /connection to server at "([\w.-]{1,253})"(?: \([^)]*\))?, port (\d+) failed: (?:Connection refused|Network is unr)/.exec(
      said,
    ) ?? [];
  const host = name === 'localhost' ? '127.0.0.1' : name;
  const allowed = rules.some((rule) => rule.host === host && rule.ports.includes(Number(port)));
  // The sandbox's own addresses for allowed names tell the model nothing.
  return host && !allowed && !host.startsWith('127.77.') ? notAllowed(mayRequest, `${host}:${port}`) : undefined;
}

function missingPart(said: string): string | undefined {
  const known = SUPPLIED.find(([sign]) => sign.test(said));
  if (known) return `This needs ${known[1]}, which the image lacks. ${known[2] ? USE_FULL : useApt(known[1])}`;
  const library = /(lib[\w.+-]{1,60}\.so[\d.]*): cannot open shared object/.exec(said)?.[1];
  if (library)
    return `The image lacks the library ${library}. ${useApt('NAME')} NAME is the Debian package that has it.`;
  const [, byShell, byPython = ''] = NO_PROGRAM.exec(said) ?? [];
  if (IN_FULL.includes(byShell ?? byPython)) return `The image lacks the program ${byShell ?? byPython}. ${USE_FULL}`;
  return byShell && !/^(pip3?|conda)$/.test(byShell)
    ? `If ${byShell} is a program that the image lacks: ${useApt('NAME')} NAME is its Debian package.`
    : undefined;
}

function misplaced(path: string, shares: Share[]): string | undefined {
  const shared = inShare(path, shares);
  if (shared) return `That is a path on the host. In the sandbox it is ${shared}.`;
  if (shares.some((share) => isWithin(path, share.path))) return undefined;
  return /^\/(mnt|content|home|Users|root|kaggle|data|app|outputs?)(\/|$)/.test(path)
    ? `${shorten(path, 200)} is not in this sandbox. Files belong in ${WORKSPACE}, where relative paths start. The user can bring theirs by request_upload.`
    : undefined;
}
