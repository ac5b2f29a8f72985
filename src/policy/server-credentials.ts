import { PymcpError } from '../base/errors.ts';
import type { McpServerPolicy } from './outside.ts';

/** With the server's own variables filled in. */
export interface McpServer extends McpServerPolicy {
  folder: string;
  /** What must not come back in a result. */
  credentials: string[];
}

const PASSWORD_NAME = /(secret|password|passwd|passphrase|(^|[_-])(pass|pwd?))($|[_-])/i;
const KEY_NAME = /(key|token|webhook|(^|[_-])(pat|auth|authorization|creds?|credentials?|cookie))($|[_-])/i;
/** A setting about a credential, or a key that only names something. */
const SETTING_NAME =
  /[_-](type|method|mode|scheme|provider|header|name|user(name)?|email|url|uri|host|endpoint|path|file|dir|prefix|scopes?|ttl)$|(project|space|issue|board|team|org|partition|primary|sort|cache|public)[_-]?key$/i;
const PLAIN_VALUE = /^(true|false|yes|no|on|off|none|\d{0,5})$/i;
const RANDOM_PART = /(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{20}/i;
const KNOWN_TOKEN = /^(gh[pousr]_|github_pat_|glpat-|[sr]k[-_]|hf_|xox\w-|eyJ)\S{16}/;
const SHORTEST_KEY = 8;

/** As a mask, a value that is no credential would spoil every result that has the same word. */
function canBeCredential(name: string, value: string): boolean {
  const isNamedSo = PASSWORD_NAME.test(name) || KEY_NAME.test(name);
  if (KNOWN_TOKEN.test(value) || (isNamedSo && RANDOM_PART.test(value))) return true;
  if (!isNamedSo || SETTING_NAME.test(name) || PLAIN_VALUE.test(value)) return false;
  return PASSWORD_NAME.test(name) || (value.length >= SHORTEST_KEY && !/^([~.]?\/|https?:)/.test(value));
}

function passwordsIn(value: string): string[] {
  return [/:\/\/[^:/@]*:([^@/]+)@/, /\b(?:password|pwd)\s*=\s*['"]?([^\s;&'"]+)/i]
    .map((pattern) => pattern.exec(value)?.[1] ?? '')
    .filter((password) => !PLAIN_VALUE.test(password));
}

export function completeServer(
  name: string,
  server: McpServerPolicy,
  folder: string,
  env: Record<string, string | undefined>,
): McpServer {
  const invalid = (what: string): PymcpError => new PymcpError('invalid_setting', `The MCP server ${name} ${what}.`);
  const named: [name: string, value: string][] = [];
  const filled = (text: string): string =>
    text.replace(/\$\{(\w+)\}/g, (_, variable: string) => {
      const value = env[variable];
      if (value === undefined) throw invalid(`needs ${variable}, which is not set`);
      named.push([variable, value]);
      return value;
    });
  const allFilled = (values: Record<string, string>): Record<string, string> => {
    const entries = Object.entries(values).map(([key, text]): [string, string] => [key, filled(text)]);
    named.push(...entries.map(([key, value]): [string, string] => [key, value.replace(/^(Bearer|Basic|token) /i, '')]));
    return Object.fromEntries(entries);
  };
  const url = server.url && filled(server.url);
  if (url && !URL.canParse(url)) throw invalid('has a `url` that is not a URL');
  const whole = { ...server, url, env: allFilled(server.env), headers: allFilled(server.headers), folder };
  const chosen = server.masked?.flatMap((wanted) => {
    const values = named.flatMap(([key, value]) => (key.toLowerCase() === wanted.toLowerCase() ? value : []));
    if (values.length === 0) throw invalid(`lists ${wanted} in \`masked\`, but not in \`env\` or \`headers\``);
    if (values.some(({ length }) => length < 4))
      throw invalid(`cannot mask ${wanted}, which has under four characters`);
    return values.flatMap((value) => [value, ...passwordsIn(value)]);
  });
  const guessed = named.flatMap(([key, value]) => [
    ...(canBeCredential(key, value) ? [value] : []),
    ...passwordsIn(value),
  ]);
  return { ...whole, credentials: chosen ?? guessed };
}
