import { readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isCollection, isMap, isNode, isScalar, LineCounter, parseDocument, visit } from 'yaml';
import { decodeFile } from '../base/encodings.ts';
import { messageOf, PymcpError } from '../base/errors.ts';
import { presets } from './schema.ts';

export interface PolicyFile {
  values: Record<string, unknown>;
  /** Relative paths in the file start here. */
  folder: string;
  /** `file:line` of a key, or of the nearest one above it. */
  locate: (path: PropertyKey[]) => string;
  /** Absent for a preset, or a policy that a program has passed. */
  read?: { path: string; text: string; isEmpty: boolean };
}

const ALLOWLISTS = [
  'allow',
  'allow_hosts',
  'may_request',
  'shares',
  'methods',
  'paths',
  'tools',
  'allow_groups',
  'pass_env',
  'secrets',
  'mcp_servers',
];

export function readPolicyText(path: string): string {
  return decodeFile(readFileSync(path)).replaceAll('\u00a0', ' ');
}

export function readPolicyFile(path: string, origin: string): PolicyFile {
  let text: string;
  try {
    text = readPolicyText(path);
  } catch (error) {
    const message = `${origin} is "${path}", which is neither a preset (${presets.join(', ')}) nor a readable file`;
    throw new PymcpError('invalid_setting', `${message}: ${messageOf(error)}`);
  }
  const lines = new LineCounter();
  const document = parseDocument(text, { lineCounter: lines, prettyErrors: false, merge: true });
  const at = (offset = 0): string => `${path}:${Math.max(1, lines.linePos(offset).line)}`;
  const [problem] = document.errors;
  if (problem) throw new PymcpError('invalid_setting', `${at(problem.pos[0])}: ${problem.message}`);
  if (document.contents !== null && !isMap(document.contents)) {
    throw new PymcpError('invalid_setting', `${at()}: a policy is a list of \`key: value\` lines.`);
  }

  const locate = (keys: PropertyKey[]): string => {
    if (keys.length === 0) return at();
    const parent = keys.length > 1 ? document.getIn(keys.slice(0, -1), true) : document.contents;
    const last = keys.at(-1);
    const node = isMap(parent)
      ? parent.items.find(({ key }) => isScalar(key) && String(key.value) === last)?.key
      : isCollection(parent) && parent.get(last, true);
    return isNode(node) ? at(node.range?.[0]) : locate(keys.slice(0, -1));
  };
  visit(document, {
    Alias(_, alias) {
      if (alias.resolve(document)) return;
      throw new PymcpError(
        'invalid_setting',
        `${at(alias.range?.[0])}: put *${alias.source} in quotes, as YAML reads * as an alias.`,
      );
    },
  });
  // A heading with all its keys commented out means nothing. But an allowlist with no entry left allows nothing.
  const reviver = (key: unknown, value: unknown): unknown =>
    value ?? (ALLOWLISTS.includes(String(key)) ? [] : undefined);
  const values: unknown = document.toJS({ reviver });
  // At the top, these two are headings.
  const given = Object.entries(values ?? {}).filter(
    ([key, value]) => !/^(secrets|mcp_servers)$/.test(key) || !isDeepStrictEqual(value, []),
  );
  const read = { path, text, isEmpty: document.contents === null };
  return { values: Object.fromEntries(given), folder: dirname(resolve(path)), locate, read };
}
