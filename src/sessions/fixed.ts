import { isDeepStrictEqual } from 'node:util';
import { attempt } from '../base/errors.ts';
import { imageOf } from '../policy/environments.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import { placeholdersOf } from './connections.ts';
import { type Shape, shapeOf } from './starter.ts';

/** What a sandbox was given at its start, and cannot be given later. */
export interface Fixed {
  shape: Shape;
  placeholders: Record<string, string>;
  mcpServers: string[];
}

export function fixedFor(settings: Settings, profile: Profile, image: string): Fixed {
  return {
    shape: shapeOf(settings, profile, image),
    placeholders: placeholdersOf(profile),
    mcpServers: profile.mcpServers,
  };
}

/**
 * How a sandbox stands with a profile. It is `forbidden` if it shows its code something that the profile does not, and
 * `outdated` if it only lacks something. A secret or a server that has gone needs neither, as the gateway refuses it.
 */
export function judge(
  had: Fixed,
  settings: Settings,
  profile: Profile,
  environment: string,
): 'current' | 'outdated' | 'forbidden' {
  const now = fixedFor(settings, profile, attempt(() => imageOf(settings, environment)) ?? '');
  const [old, due] = [had.shape, now.shape];
  if (
    lacks(due.shares, old.shares) ||
    lacks(Object.keys(due.passedEnv ?? {}), Object.keys(old.passedEnv ?? {})) ||
    (due.hideSecrets && !old.hideSecrets && old.shares.length > 0) ||
    (due.approvals && !old.approvals)
  )
    return 'forbidden';
  const isCurrent =
    isDeepStrictEqual(old, { ...due, addsAddresses: due.addsAddresses || old.addsAddresses }) &&
    !lacks(Object.entries(had.placeholders), Object.entries(now.placeholders)) &&
    !lacks(had.mcpServers, now.mcpServers);
  return isCurrent ? 'current' : 'outdated';
}

export function lacks<T>(list: T[], wanted: T[]): boolean {
  return wanted.some((item) => !list.some((each) => isDeepStrictEqual(each, item)));
}
