import { basename } from 'node:path';
import { PymcpError } from '../base/errors.ts';
import type { Roots } from '../fs-guard/path.ts';
import { type HostRule, parseHostRule } from './host-rules.ts';
import type { Limits } from './schema.ts';
import type { Settings } from './settings.ts';

/** The principal of stdio and of the command line. */
export const LOCAL = 'local';
export const DEFAULT_ENVIRONMENT = 'default';

/** It exists once `pymcp setup --full` has built it, unless the policy has its own of that name. */
export const FULL = {
  name: 'full',
  image: 'pymcp-python:full',
  description: 'Also compilers, graphviz, Pango, ffmpeg, pandoc, LibreOffice and Chromium.',
};

export interface Share {
  hostPath: string;
  path: string;
}

/** The policy as it applies to one principal. */
export interface Profile {
  principal: string;
  operator: boolean;
  maxLive: number;
  maxSessions: number;
  limits: Limits;
  hosts: HostRule[];
  shares: Share[];
  /** The host's paths of those to which changes may be applied. */
  writable: string[];
  roots: Roots;
}

export function profileFor(settings: Settings, principal: string, multiTenant = settings.multiTenant): Profile {
  const all = settings.principals['*'];
  const named = Object.hasOwn(settings.principals, principal) ? settings.principals[principal] : undefined;
  const own = { ...all, ...named };
  const shares = (own.shares ?? settings.shares).map((hostPath) => ({ hostPath, path: `/mnt/${basename(hostPath)}` }));
  const { max } = settings.sessions;
  return {
    principal,
    operator: own.operator ?? principal === LOCAL,
    maxLive: own.max_live ?? (multiTenant ? Math.ceil(max / 2) : max),
    maxSessions: own.max_sessions ?? (multiTenant ? 200 : Infinity),
    limits: { ...settings.limits, ...all?.limits, ...named?.limits },
    hosts: (own.allow_hosts ?? settings.network.allow_hosts).flatMap((text) => parseHostRule(text) ?? []),
    shares,
    writable: own.writable ?? settings.writable,
    roots: { shares: shares.map((share) => share.path), systemAccess: settings.system_access },
  };
}

export function environmentsOf(settings: Settings): Map<string, { image: string; description?: string }> {
  return new Map([[DEFAULT_ENVIRONMENT, { image: settings.image }], ...Object.entries(settings.environments)]);
}

export function imageOf(settings: Settings, environment: string): string {
  const environments = environmentsOf(settings);
  const found = environments.get(environment);
  if (found) return found.image;
  if (environment === FULL.name) return FULL.image;
  const names = [...environments.keys()].join(', ');
  throw new PymcpError('unknown_environment', `There is no environment "${environment}". There are: ${names}.`);
}
