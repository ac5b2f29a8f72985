// What would sign a request in as somebody else than the operator's secret does.
import type { Binding } from '../policy/profile.ts';
import type { Field } from './body-fields.ts';

const HEADER =
  /(^|[-_])(auth|authorization|authentication|(api|app|access)?(key|token|secret)|password|credentials?|jwt)$/i;
/** These hold a position or mark one request. */
const HARMLESS_HEADER = /idempotency|websocket|partition|routing|continuation|page|next|sync|lock|[cx]srf/i;
const PARAMETER =
  /^(x-)?(\w*api|access|auth|oauth|private|bearer|id|job|user|app|client|subscription)?[-_]?(key|token|secret)$|^(auth|authorization|jwt|sig|x-(amz|goog)-credential)$/i;
/** A parameter called `key` is often a project's short name. */
const SHORTEST_KEY = 16;
const TOKEN = /^(gh[pousr]_|github_pat_|glpat-|[sr]k[-_]|hf_|xox\w-|eyJ)/;

export function basicLoginOf(text: string): string {
  return Buffer.from(/^Basic +(\S+)$/i.exec(text)?.[1] ?? '', 'base64').toString('latin1');
}

export function isOtherCredentialHeader([name, text]: Field, bindings: Binding[]): boolean {
  const isBound = bindings.some(({ header }) =>
    [header].flat().some((each) => each.toLowerCase() === name.toLowerCase()),
  );
  if (text.trim() === '' || !(isBound || (HEADER.test(name) && !HARMLESS_HEADER.test(name)))) return false;
  return !bindings.some(({ placeholder }) => holdsOnly(text, placeholder));
}

/** Beside the placeholder there may be a scheme, a user's name or a dummy password. */
function holdsOnly(text: string, placeholder: string): boolean {
  const login = basicLoginOf(text);
  const around = (login.includes(placeholder) ? login : text).split(placeholder);
  const [before = '', after = ''] = around;
  if (around.length !== 2 || after.length > SHORTEST_KEY) return false;
  return (
    /^([\w-]{1,20} +)?([^\s,;:]{0,200}:|\w{1,20}="?)?$/.test(before) && !TOKEN.test(before.split(' ').at(-1) ?? '')
  );
}

/** A password beside the secret is some new user's. Without the secret, it is a sign-in. */
export function isOtherCredentialField([name, value]: Field, hasSecret: boolean): boolean {
  if (value === '' || value.startsWith('pymcp-placeholder-')) return false;
  if (/^pass(word|wd)?$/i.test(name)) return !hasSecret;
  return PARAMETER.test(name) && (value.length >= SHORTEST_KEY || /^(api|access|o?auth)[-_]?(key|token)$/i.test(name));
}

const MAX_COOKIES = 1000;

/** The cookies that hosts have set for one principal. Clients send those back unasked, and they are nobody else's. */
export class CookieJar {
  readonly #cookies = new Set<string>();

  add(host: string, setCookie: string): void {
    const cookie = `${host} ${setCookie.split(';')[0]?.trim()}`;
    this.#cookies.delete(cookie);
    const [oldest = ''] = this.#cookies.add(cookie);
    if (this.#cookies.size > MAX_COOKIES) this.#cookies.delete(oldest);
  }

  hasAll(host: string, header: string): boolean {
    return header.split(';').every((cookie) => !cookie.trim() || this.#cookies.has(`${host} ${cookie.trim()}`));
  }
}
