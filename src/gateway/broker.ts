import { messageOf } from '../base/errors.ts';
import { shorten } from '../base/text.ts';
import type { Binding } from '../policy/profile.ts';
import type { SecretUse } from '../telemetry/events.ts';
import { authorityOf, rulesFor, type Target } from './address-guard.ts';
import { Refused } from './dialer.ts';
import { fitsPath } from './request-path.ts';
import type { Vault } from './vault.ts';

export type Header = [name: string, value: string];

/** A request as it will be sent. */
export interface Outgoing {
  target: Target;
  isTls: boolean;
  method: string;
  /** With its query. */
  path: string;
  headers: Header[];
}

export interface BrokerOptions {
  bindings: Binding[];
  vault: Vault;
  /** Returns false if the trail has no room for it. */
  onUse: (use: SecretUse, refusal?: string) => boolean;
  onNotice: (notice: string) => void;
}

/** By these, frameworks let a request stand for one with another method or path. */
const OVERRIDES =
  /^x[-_](http[-_]method([-_]override)?|method[-_]override|(original|rewrite|forwarded)[-_](url|uri|method|prefix))$/i;

/** Puts one principal's secrets into the requests that may have them. */
export class Broker {
  readonly #options: BrokerOptions;

  constructor(options: BrokerOptions) {
    this.#options = options;
  }

  bindingsFor(target: Target): Binding[] {
    return this.#options.bindings.filter(({ rules }) => rulesFor(rules, target).length > 0);
  }

  /** What must not come back from the target. */
  formsFor(target: Target): Buffer[] {
    return this.#options.vault.formsOf(this.bindingsFor(target));
  }

  /** The headers to send. A placeholder in any other place stays as it is, since a host may store or echo that. */
  headersFor(request: Outgoing): Header[] {
    const used = this.bindingsFor(request.target).filter((binding) =>
      request.headers.some((header) => withValue(header, binding, '') !== header),
    );
    for (const { name, header, placeholder } of used.length === 0 ? this.bindingsFor(request.target) : [])
      for (const [key] of request.headers.filter(([, text]) => text.includes(placeholder)))
        this.#options.onNotice(
          `The secret ${name} was not sent: the policy puts it in ${[header].flat().join(' or ')}, and the request has it in ${shorten(key, 60)}.`,
        );
    const useOf = ({ name }: Binding): SecretUse => {
      const { target, method, path } = request;
      return { secret: name, host: authorityOf(target), method, path: shorten(path.split('?')[0] ?? '', 500) };
    };
    const values = used.map((binding) => {
      try {
        requireFit(binding, request);
        return this.#options.vault.valueOf(binding);
      } catch (error) {
        this.#options.onUse(useOf(binding), messageOf(error));
        throw error instanceof Refused
          ? error
          : new Refused(502, `The host cannot read the secret ${binding.name} now. The audit trail says why.`);
      }
    });
    if (!used.every((binding) => this.#options.onUse(useOf(binding))))
      throw new Refused(
        429,
        'The sandbox has used secrets for too many different requests in this hour (network.max_secret_paths).',
      );
    return request.headers.map((header) =>
      used.reduce((so, binding, at) => withValue(so, binding, values[at] ?? ''), header),
    );
  }
}

function requireFit({ name, methods, paths, plain_http }: Binding, { isTls, method, path, headers }: Outgoing): void {
  const refuse = (why: string): never => {
    throw new Refused(403, `A request was refused, as the secret ${name} ${why}.`);
  };
  const [bare = '', query = ''] = path.split(/\?(.*)/s);
  if (!isTls && !plain_http) refuse('is sent only over https');
  if (method === 'TRACE' || methods?.every((each) => each.toUpperCase() !== method))
    refuse(`may not be used with ${method}${methods ? `, only with: ${methods.join(', ')}` : ''}`);
  if (paths && !fitsPath(paths, bare))
    refuse(`may not be used for ${shorten(bare, 200)}, only for: ${paths.join(', ')}`);
  if ((methods || paths) && (headers.some(([key]) => OVERRIDES.test(key)) || new URLSearchParams(query).has('_method')))
    refuse('may not be used with a header or parameter that overrides the method or path');
}

/** The very same header if it has no placeholder of that secret. Basic authentication has it in base64. */
function withValue(header: Header, { header: wanted, placeholder }: Binding, value: string): Header {
  const [name, text] = header;
  if (![wanted].flat().some((each) => each.toLowerCase() === name.toLowerCase())) return header;
  if (text.includes(placeholder)) return [name, text.replace(placeholder, () => value)];
  const login = Buffer.from(/^Basic +(\S+)$/i.exec(text)?.[1] ?? '', 'base64').toString('latin1');
  if (!login.includes(placeholder)) return header;
  return [
    name,
    `Basic ${Buffer.from(
      login.replace(placeholder, () => value),
      'latin1',
    ).toString('base64')}`,
  ];
}
