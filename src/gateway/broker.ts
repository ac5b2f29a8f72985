import type { Transform } from 'node:stream';
import { messageOf } from '../base/errors.ts';
import { shorten } from '../base/text.ts';
import type { Binding, Profile } from '../policy/profile.ts';
import type { SecretUse } from '../telemetry/events.ts';
import { authorityOf, rulesFor, type Target } from './address-guard.ts';
import { checkingFields, type Field, formFields } from './body-fields.ts';
import { Refused } from './dialer.ts';
import { basicLoginOf, type CookieJar, isOtherCredentialField, isOtherCredentialHeader } from './other-credentials.ts';
import { fitsPath } from './request-path.ts';
import type { Vault } from './vault.ts';

export type Header = [name: string, value: string];

/** A request as it will be sent. */
export interface Outgoing {
  target: Target;
  isTls: boolean;
  upgrades: boolean;
  method: string;
  /** With its query. */
  path: string;
  headers: Header[];
}

export interface BrokerOptions {
  /** As they are now. A secret's hosts that are not open take only what fits the secret. */
  rules: () => Pick<Profile, 'secrets' | 'openHosts'>;
  vault: Vault;
  cookies: CookieJar;
  /** Returns false if the audit log has no room for it. */
  onUse: (use: SecretUse, refusal?: string) => boolean;
  onNotice: (notice: string) => void;
}

/** By these, frameworks let a request stand for one with another method or path. PHP reads a dot as `_`. */
const OVERRIDES =
  /^x[-_](http[-_]method([-_]override)?|method[-_]override|(original|rewrite|forwarded)[-_](url|uri|method|prefix))$/i;
const OVERRIDING_FIELD = /^([_.]method|\$httpMethod|_HttpMethod|x-http-method(-override)?)($|[[\0])/i;
const OVERRIDDEN = 'may not be used with a header or parameter that overrides the method or path';
const RANGE = /^(x-\w+-|request-)?range$/i;

/** Puts one principal's secrets into the requests that may have them. */
export class Broker {
  readonly #options: BrokerOptions;

  constructor(options: BrokerOptions) {
    this.#options = options;
  }

  bindingsFor(target: Target): Binding[] {
    return this.#options.rules().secrets.filter(({ rules }) => rulesFor(rules, target).length > 0);
  }

  /** What must not come back from the target. */
  formsFor(target: Target): Buffer[] {
    return this.#options.vault.formsOf(this.bindingsFor(target));
  }

  noteCookies({ host }: Target, cookies: string[] = []): void {
    for (const cookie of cookies) this.#options.cookies.add(host, cookie);
  }

  noteEcho(target: Target): void {
    this.#options.onNotice(`An answer of ${authorityOf(target)} held a secret, which was overwritten with stars.`);
  }

  /**
   * The headers to send, and a check that the body has to pass. A placeholder in any other place than its header stays
   * as it is, since a host may store or echo that.
   */
  admit(request: Outgoing): { headers: Header[]; bodyCheck?: Transform } {
    const bound = this.bindingsFor(request.target);
    if (bound.length === 0) return request;
    const used = bound.filter((binding) => request.headers.some((header) => withValue(header, binding, '') !== header));
    if (used.length === 0) this.#noteMisplaced(bound, request);
    const isOpen = rulesFor(this.#options.rules().openHosts, request.target).length > 0;
    if (isOpen && used.length === 0) return request;
    const ruling = used.length > 0 ? used : [bound.find((each) => !misfit(each, request)) ?? (bound[0] as Binding)];
    const refuse = (binding: Binding, why: string): never => {
      const hint = isOpen
        ? ''
        : ` ${authorityOf(request.target)} is allowed for that secret alone, and not by PYMCP_ALLOW_HOSTS.`;
      const refused = new Refused(403, `A request was refused, as the secret ${binding.name} ${why}.${hint}`);
      if (used.length > 0) this.#options.onUse(useOf(binding, request), refused.message);
      throw refused;
    };
    const narrow = ruling.find(({ methods, paths }) => methods ?? paths);
    const beside = (what: string): never =>
      refuse(ruling[0] as Binding, `is the only credential for this host, and the request has ${shorten(what, 100)}`);
    const checkField = (field: Field): void => {
      if (narrow && OVERRIDING_FIELD.test(field[0])) refuse(narrow, OVERRIDDEN);
      if (!isOpen && isOtherCredentialField(field, used.length > 0)) beside(`another in the parameter ${field[0]}`);
    };
    for (const binding of ruling) {
      const why = misfit(binding, request);
      if (why) refuse(binding, why);
    }
    for (const field of formFields(queryOf(request))) checkField(field);
    for (const header of isOpen ? [] : request.headers) {
      if (isOtherCredentialHeader(header, bound)) beside(`another in the header ${header[0]}`);
      const isCookie =
        /^cookie$/i.test(header[0]) && !used.some((binding) => withValue(header, binding, '') !== header);
      if (isCookie && !this.#options.cookies.hasAll(request.target.host, header[1]))
        beside('a cookie that the host has not set');
    }
    const bodyCheck = narrow || !isOpen ? checkingFields(valuesOf(request, /^content-type$/i), checkField) : undefined;
    return { headers: this.#withValues(used, request), bodyCheck };
  }

  #noteMisplaced(bound: Binding[], request: Outgoing): void {
    for (const { name, header, placeholder } of bound) {
      const places = request.headers.flatMap(([key, text]) => (text.includes(placeholder) ? shorten(key, 60) : []));
      if (queryOf(request).includes(placeholder)) places.push('its query, which hosts log and echo');
      for (const place of places)
        this.#options.onNotice(
          `The secret ${name} was not sent: the policy puts it in ${[header].flat().join(' or ')}, and the request has it in ${place}.`,
        );
    }
  }

  #withValues(used: Binding[], request: Outgoing): Header[] {
    const values = used.map((binding) => {
      try {
        return this.#options.vault.valueOf(binding);
      } catch (error) {
        this.#options.onUse(useOf(binding, request), messageOf(error));
        throw new Refused(502, `The host cannot read the secret ${binding.name} now. The audit log says why.`);
      }
    });
    if (!used.every((binding) => this.#options.onUse(useOf(binding, request))))
      throw new Refused(
        429,
        'The sandbox has used secrets for too many different requests in this hour (network.max_secret_paths).',
      );
    return request.headers.map((header) =>
      used.reduce((so, binding, at) => withValue(so, binding, values[at] ?? ''), header),
    );
  }
}

function useOf({ name }: Binding, { target, method, path }: Outgoing): SecretUse {
  return { secret: name, host: authorityOf(target), method, path: shorten(path.split('?')[0] ?? '', 500) };
}

function queryOf({ path }: Outgoing): string {
  return path.split(/\?(.*)/s)[1] ?? '';
}

function valuesOf({ headers }: Outgoing, name: RegExp): string[] {
  return headers.flatMap(([key, value]) => (name.test(key) ? value : []));
}

/** What the secret may not be used for, if the request is such. */
function misfit({ methods, paths, plain_http, ranges, websockets }: Binding, request: Outgoing): string | undefined {
  const { isTls, upgrades, method, path } = request;
  const [bare = '', has] = [path.split('?')[0], (name: RegExp): boolean => valuesOf(request, name).length > 0];
  const inParts = 'as a host could echo it in parts. The operator can allow that with';
  if (!isTls && !plain_http) return 'is sent only over https, unless the operator sets its `plain_http`';
  if (method === 'TRACE' || methods?.every((each) => each.toUpperCase() !== method))
    return `may not be used with ${method}${methods ? `, only with: ${methods.join(', ')}` : ''}`;
  if (paths && !fitsPath(paths, bare))
    return `may not be used for ${shorten(bare, 200)}, only for: ${paths.join(', ')}`;
  if ((methods || paths) && has(OVERRIDES)) return OVERRIDDEN;
  if (
    (methods || paths) &&
    has(/^content-encoding$/i) &&
    /form|multipart/i.test(valuesOf(request, /^content-type$/i).join())
  )
    return 'may not be used with a compressed form, which could override the method';
  if (!ranges && has(RANGE)) return `may not be used with a Range header, ${inParts} \`ranges: true\``;
  if (!websockets && upgrades) return `may not be used for a WebSocket, ${inParts} \`websockets: true\``;
  return undefined;
}

/** The very same header if it has no placeholder of that secret. Basic authentication has it in base64. */
function withValue(header: Header, { header: wanted, placeholder }: Binding, value: string): Header {
  const [name, text] = header;
  if (![wanted].flat().some((each) => each.toLowerCase() === name.toLowerCase())) return header;
  if (text.includes(placeholder)) return [name, text.replace(placeholder, () => value)];
  const login = basicLoginOf(text);
  if (!login.includes(placeholder)) return header;
  const filled = login.replace(placeholder, () => value);
  return [name, `Basic ${Buffer.from(filled, 'latin1').toString('base64')}`];
}
