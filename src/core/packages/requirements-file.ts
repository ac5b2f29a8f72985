import { posix } from 'node:path';
import { decodeText } from '../../base/encodings.ts';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { parseRequirement, type Requirement } from './requirement.ts';

export interface RequirementSet {
  requirements: Requirement[];
  constraints: string[];
  notices: string[];
}

const MAX_REQUIREMENTS = 2000;
const MAX_FILES = 20;
// Where packages come from is the operator's choice, and how they are built is the policy's.
const MAX_NOTICES = 5;
/** With its continuations, and all its hashes. */
const MAX_LINE = 200_000;
const IGNORED =
  /^(-i|--index-url|--extra-index-url|--trusted-host|-f|--find-links|--no-index|--pre|--prefer-binary|--only-binary|--no-binary|--require-hashes|--use-feature)$/;

/** Reads a requirements file and those that it includes. The installer never sees the file itself. */
export async function readRequirements(path: string, read: (path: string) => Promise<Buffer>): Promise<RequirementSet> {
  const wanted: RequirementSet = { requirements: [], constraints: [], notices: [] };
  const seen = new Set<string>();

  async function include(file: string, constraints: boolean): Promise<void> {
    if (seen.has(`${constraints}${file}`)) return;
    if (seen.add(`${constraints}${file}`).size > MAX_FILES)
      throw new PymcpError('too_large', `${path} includes more than ${MAX_FILES} files.`);
    const beside = (other: string): string =>
      posix.isAbsolute(other) ? other : posix.join(posix.dirname(file), other.replaceAll('\\', '/'));
    for await (const { number, line } of logicalLines(await read(file), file)) {
      const [, option = '', value = line] = /^(--[\w-]+|-[a-z])[\s=]*(.*)$/.exec(line) ?? [];
      if (/^(-r|--requirement|-c|--constraint)$/.test(option)) {
        await include(beside(value.replace(/^(["'])(.*)\1$/, '$2')), constraints || /^--?c/.test(option));
      } else if (IGNORED.test(option)) {
        if (wanted.notices.length >= MAX_NOTICES) continue;
        wanted.notices.push(
          `${file}:${number}: ${option} is ignored, as the server's settings choose the index and the kind of file.`,
        );
      } else {
        const editable = option === '-e' || option === '--editable';
        const requirement = parseLine(editable ? value : line, editable, `${file}:${number}`);
        if (constraints && requirement.kind !== 'path') wanted.constraints.push(requirement.line);
        else
          wanted.requirements.push(
            requirement.kind === 'path' ? { ...requirement, path: beside(requirement.path) } : requirement,
          );
      }
      if (wanted.requirements.length + wanted.constraints.length > MAX_REQUIREMENTS) {
        throw new PymcpError('too_large', `${path} has more than ${MAX_REQUIREMENTS} requirements.`);
      }
    }
  }

  await include(path, false);
  return wanted;
}

function parseLine(line: string, editable: boolean, place: string): Requirement {
  try {
    // A checkout that is edited in place has no use in a sandbox, so a git URL is simply installed.
    return parseRequirement(line, editable && !line.startsWith('git+'));
  } catch (error) {
    throw new PymcpError('invalid_argument', `${place}: ${messageOf(error)}`, 'Correct that line of the file.');
  }
}

async function* logicalLines(bytes: Buffer, file: string): AsyncGenerator<{ number: number; line: string }> {
  const [text, pause] = [`${decodeText(bytes)}\n\n`, timeSlices()];
  let joined = '';
  let first = 1;
  let number = 0;
  for (const [, physical = ''] of text.matchAll(/([^\r\n]*)(?:\r\n?|\n)/g)) {
    if (++number % 256 === 0) await pause();
    if (joined === '') first = number;
    if (joined.length + physical.length > MAX_LINE)
      throw new PymcpError('invalid_argument', `${file}:${first}: the line is too long to be a requirement.`);
    const content = physical
      .replace(/(^|\s)#.*/, '')
      .replace(/\s+/g, ' ')
      .trim();
    joined += content.endsWith('\\') ? `${content.slice(0, -1)} ` : content;
    if (content.endsWith('\\')) continue;
    if (joined.trim()) yield { number: first, line: joined.trim() };
    joined = '';
  }
}
