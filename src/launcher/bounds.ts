import { PymcpError } from '../base/errors.ts';
import { shorten } from '../base/text.ts';
import { environmentsOf, ON_REQUEST } from '../policy/environments.ts';
import { needsAddresses, parseHostRule } from '../policy/host-rules.ts';
import { shareOf } from '../policy/profile.ts';
import type { ReadPolicy } from '../policy/read-policy.ts';
import { grantsOf, sandboxLimitsSchema } from '../policy/schema.ts';
import type { SandboxSpec } from '../sandbox/backend.ts';
import type { StartRequest } from './protocol.ts';

/** The sandbox that was asked for, if the policy gives each part of it to some principal. */
export function admit({ policy, locate }: ReadPolicy, request: StartRequest): SandboxSpec {
  const { volume, image, limits, addsAddresses, hides } = request;
  const grants = grantsOf(policy);
  requireImage({ policy, locate }, image);

  for (const name of sandboxLimitsSchema.keyof().options) {
    const largest = Math.max(policy.limits[name], ...grants.map((each) => each.limits?.[name] ?? 0));
    if (limits[name] > largest) refuse(`\`limits.${name}\` of ${limits[name]}, as its largest is ${largest}`);
  }

  const shared = [
    ...policy.shares.map((path) => locate('shares', path)),
    ...policy.writable.map((path) => locate('writable', path)),
    ...grants.flatMap(({ shares = [], writable = [] }) =>
      [...shares, ...writable].map((path) => locate('principals', path)),
    ),
  ];
  const other = request.shares.find((path) => !shared.includes(path));
  if (other !== undefined) refuse(`the share ${shorten(other, 200)}`);

  // Each of these two gives the supervisor one more capability inside gVisor.
  if (hides && !(policy.hide_secrets && request.shares.length > 0)) refuse('hiding credentials in this sandbox');
  const hosts = [
    ...[policy.network, ...grants].flatMap(({ allow_hosts = [], may_request = [] }) => [allow_hosts, may_request]),
    ...Object.values(policy.secrets).map((secret) => secret.hosts),
  ];
  if (addsAddresses && !needsAddresses(hosts.flat().flatMap((text) => parseHostRule(text) ?? [])))
    refuse('a host by its address');

  return { volume, image, limits, shares: request.shares.map(shareOf), addsAddresses, hides };
}

export function requireImage({ policy }: ReadPolicy, image: string): void {
  const environments = [...environmentsOf(policy).values(), ...ON_REQUEST.values()];
  if (!environments.some((each) => each.image === image)) refuse(`the image ${image}`);
}

function refuse(what: string): never {
  throw new PymcpError(
    'forbidden',
    `The launcher's policy does not allow ${what}.`,
    'If the policy was just changed, call again. Otherwise ask the operator to give the launcher the same settings as the server.',
  );
}
