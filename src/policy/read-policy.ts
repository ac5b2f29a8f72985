import { homedir } from 'node:os';
import { resolve } from 'node:path';
import type { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import { packageJson } from '../base/package.ts';
import { hostRule } from './fields.ts';
import type { PolicyFile } from './policy-file.ts';
import { type Policy, policySchema, presets } from './schema.ts';
import { parseVariable, policyVariables } from './variables.ts';

export type Environment = Record<string, string | undefined>;
type Values = Record<string, unknown>;

export interface Flags {
  /** Whether this process serves several principals over HTTP. */
  http?: boolean;
  shares?: string[];
  writable?: string[];
  hideSecrets?: boolean;
  outbox?: string;
  /** These join the policy's own. */
  allowHosts?: string[];
  /** In place of PYMCP_POLICY: a preset, a file, or what a file would hold. */
  policy?: string | object;
}

export interface ReadPolicy {
  policy: Policy;
  /** The whole path for one that was given under that key. */
  locate: (key: string, path: string) => string;
  file?: PolicyFile['read'];
}

/** A flag beats the environment, which beats the policy file, which beats its preset. */
export async function readPolicy(env: Environment, flags: Flags = {}): Promise<ReadPolicy> {
  const chosen = flags.policy ?? (env.PYMCP_POLICY?.trim() || 'default');
  const file = await sourceOf(chosen, flags.policy === undefined ? 'PYMCP_POLICY' : '`policy`');
  const given = file.values;
  const preset =
    packageJson<Record<string, { policy: Values }>>('policies/presets.json')[(given.preset as string) ?? 'default'];
  const values = merge(preset?.policy ?? {}, given);
  const origins = new Map<string, string>();
  const override = (key: string, value: unknown, origin: string): void => {
    const [head = '', tail] = key.split('.');
    Object.assign(values, merge(values, { [head]: tail ? { [tail]: value } : value }));
    origins.set(key, origin);
  };
  for (const [variable, [key, kind]] of Object.entries(policyVariables)) {
    const text = env[variable]?.trim();
    if (text) override(key, parseVariable(variable, text, kind), variable);
  }
  if (flags.shares?.length) override('shares', flags.shares, '--share');
  if (flags.writable?.length) override('writable', flags.writable, '--writable');
  if (flags.hideSecrets !== undefined) override('hide_secrets', flags.hideSecrets, '--hide-secrets');
  if (flags.outbox) override('outbox', flags.outbox, '--outbox');

  const { data: policy, error } = policySchema.safeParse(values);
  if (error)
    throw new PymcpError('invalid_setting', error.issues.map((issue) => explain(issue, origins, file)).join('\n'));
  policy.network.allow_hosts = [...policy.network.allow_hosts, ...(flags.allowHosts ?? []).map(checkedHost)];
  const locate = (key: string, path: string): string =>
    resolve(origins.has(key) ? '.' : file.folder, path.replace(/^~(?=$|[\\/])/, homedir()));
  return { policy, locate, file: file.read };
}

async function sourceOf(chosen: string | object, origin: string): Promise<PolicyFile> {
  const inline = (values: object): PolicyFile => ({ values: { ...values }, folder: '.', locate: () => origin });
  if (typeof chosen !== 'string') return inline(chosen);
  if ((presets as readonly string[]).includes(chosen.toLowerCase())) return inline({ preset: chosen.toLowerCase() });
  return (await import('./policy-file.ts')).readPolicyFile(chosen, origin);
}

function merge(base: Values, over: Values): Values {
  const isSection = (value: unknown): value is Values =>
    typeof value === 'object' && value !== null && !Array.isArray(value);
  const merged = Object.entries(over).map(([key, value]) => {
    const below = base[key];
    return [key, isSection(below) && isSection(value) ? merge(below, value) : value];
  });
  return { ...base, ...Object.fromEntries(merged) };
}

function checkedHost(text: string): string {
  const problem = hostRule.safeParse(text).error?.issues[0]?.message;
  if (problem) throw new PymcpError('invalid_setting', `--allow-host ${text}: ${problem}.`);
  return text;
}

function explain(issue: z.core.$ZodIssue, origins: Map<string, string>, file: PolicyFile): string {
  const key = issue.path.filter((part) => typeof part === 'string').join('.');
  if (issue.code === 'unrecognized_keys') {
    const unknown = issue.keys.map(
      (name) => `${file.locate([...issue.path, name])}: unknown key \`${key ? `${key}.` : ''}${name}\`.`,
    );
    return `${unknown.join('\n')} docs/settings.md lists the keys.`;
  }
  const message = issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message;
  return `${origins.get(key) ?? `${file.locate(issue.path)}: \`${key}\``}: ${message}`;
}
