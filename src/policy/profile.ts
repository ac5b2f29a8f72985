import { basename } from 'node:path';
import { sha256 } from '../base/text.ts';
import type { Roots } from '../fs-guard/path.ts';
import { joinGroups } from './groups.ts';
import { type HostRule, parseHostRule } from './host-rules.ts';
import type { SecretPolicy } from './outside.ts';
import { type ActsFor, frontEndOf } from './people.ts';
import { grantsOf, type Limits, withHistoryLimits } from './schema.ts';
import type { Settings } from './settings.ts';

/** The principal of stdio and of the command line. */
export const LOCAL = 'local';

export interface Share {
  hostPath: string;
  path: string;
}

/** A secret as code knows it. It has no value. */
export interface Binding extends SecretPolicy {
  name: string;
  variable: string;
  placeholder: string;
  rules: HostRule[];
}

/** The policy as it applies to one principal. */
export interface Profile {
  principal: string;
  /** All those of a signed-in person, since the policy may come to name any of them. */
  groups: string[];
  /** Set for a front end's own token. */
  actsFor?: ActsFor;
  /** Set for one of a front end's users. */
  frontEnd?: string;
  /** Its front end names a chat in each request. */
  hasChats: boolean;
  operator: boolean;
  approver: boolean;
  auditor: boolean;
  maxLive: number;
  maxSessions: number;
  limits: Limits;
  confirmation: Settings['confirmation'];
  /** Those of its secrets too. */
  hosts: HostRule[];
  /** Those that take any request. */
  openHosts: HostRule[];
  /** Those that a person may open for a session. */
  mayRequest: HostRule[];
  passedEnv: Record<string, string>;
  secrets: Binding[];
  mcpServers: string[];
  shares: Share[];
  /** The host's paths of those to which changes may be applied. */
  writable: string[];
  roots: Roots;
}

export function shareOf(hostPath: string): Share {
  return { hostPath, path: `/mnt/${basename(hostPath)}` };
}

export function profileFor(
  settings: Settings,
  principal: string,
  multiTenant = settings.multiTenant,
  groups: string[] = [],
): Profile {
  const all = settings.principals['*'];
  const known = groups.filter((name) => Object.hasOwn(settings.groups, name));
  const ofGroups = joinGroups(known.flatMap((name) => settings.groups[name] ?? []));
  const entryOf = (name = ''): Settings['principals'][string] | undefined =>
    Object.hasOwn(settings.principals, name) ? settings.principals[name] : undefined;
  const [named, frontEnd] = [entryOf(principal), frontEndOf(principal)];
  const ofFrontEnd = frontEnd ? { ...entryOf(frontEnd), operator: false, approver: false, auditor: false } : undefined;
  const own = { ...all, ...ofGroups, ...ofFrontEnd, ...named };
  const limits = { ...settings.limits, ...all?.limits, ...ofGroups.limits, ...ofFrontEnd?.limits, ...named?.limits };
  const shares = (own.shares ?? settings.shares).map(shareOf);
  const { max } = settings.sessions;
  const granted = (kind: 'secrets' | 'mcp_servers'): string[] => {
    const reserved = grantsOf(settings).flatMap((each) => each[kind] ?? []);
    return own[kind] ?? Object.keys(settings[kind]).filter((name) => !reserved.includes(name));
  };
  const secrets = granted('secrets').flatMap((name) => bindingOf(name, settings.secrets[name]));
  const passed = own.pass_env ?? settings.network.pass_env;
  const openHosts = rulesOf(own.allow_hosts ?? settings.network.allow_hosts);
  return {
    principal,
    groups,
    actsFor: named?.acts_for,
    frontEnd,
    hasChats: own.acts_for?.session_header !== undefined,
    operator: own.operator ?? principal === LOCAL,
    approver: own.approver ?? principal === LOCAL,
    auditor: own.auditor ?? false,
    maxLive: own.max_live ?? (multiTenant ? Math.ceil(max / 2) : max),
    maxSessions: own.max_sessions ?? (multiTenant ? 200 : Infinity),
    limits: withHistoryLimits(limits),
    confirmation: own.confirmation ?? settings.confirmation,
    hosts: [...openHosts, ...secrets.flatMap(({ rules }) => rules)],
    openHosts,
    mayRequest: rulesOf(own.may_request ?? settings.network.may_request),
    passedEnv: Object.fromEntries(Object.entries(settings.passedEnv).filter(([name]) => passed.includes(name))),
    secrets,
    mcpServers: granted('mcp_servers'),
    shares,
    writable: own.writable ?? settings.writable,
    roots: { shares: shares.map((share) => share.path), systemAccess: settings.system_access },
  };
}

function rulesOf(entries: string[]): HostRule[] {
  return entries.flatMap((text) => parseHostRule(text) ?? []);
}

/** The placeholder is no secret, and never changes, so one in a saved variable or a file stays good. */
function bindingOf(name: string, secret: SecretPolicy | undefined): Binding[] {
  if (!secret) return [];
  const placeholder = `pymcp-placeholder-${name}-${sha256(name).slice(0, 12)}`;
  return [{ ...secret, name, variable: secret.variable ?? name, placeholder, rules: rulesOf(secret.hosts) }];
}
