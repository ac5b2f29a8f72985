import { existsSync, readFileSync, realpathSync } from 'node:fs';
import { isAbsolute, relative } from 'node:path';
import { decodeFile } from '../base/encodings.ts';
import { messageOf, PymcpError } from '../base/errors.ts';
import type { SecretPolicy } from './outside.ts';
import type { Policy } from './schema.ts';

type Environment = Record<string, string | undefined>;

function invalid(message: string, nextStep?: string): PymcpError {
  return new PymcpError('invalid_setting', message, nextStep);
}

/** An error never has the value. */
export function valueOfSecret(
  name: string,
  { from_env: variable = '', from_file: file }: SecretPolicy,
  env: Environment,
): string {
  let value: string | undefined;
  try {
    value = (file ? decodeFile(readFileSync(file)) : env[variable])?.trim();
  } catch (error) {
    throw invalid(`The file of the secret ${name} cannot be read: ${messageOf(error)}`);
  }
  if (!value)
    throw invalid(`The secret ${name} has no value: ${file ? `${file} is empty` : `${variable} is not set`}.`);
  if (!/^[\x20-\x7e]{4,8000}$/.test(value))
    throw invalid(`The secret ${name} cannot go in a header, which takes one line of 4 to 8,000 ASCII characters.`);
  return value;
}

/** Refuses a secret that is missing, or that code could read by another way, and a name that stands for nothing. */
export function checkCredentials(policy: Policy, env: Environment, mayBeGone: string[]): void {
  const everyone = [...Object.entries(policy.principals), ...Object.entries(policy.groups)];
  const passed = [policy.network, ...everyone.map(([, own]) => own)].flatMap(({ pass_env }) => pass_env ?? []);
  const shares = [policy, ...everyone.map(([, own]) => own)].flatMap((each) => each.shares ?? []);
  for (const [name, secret] of Object.entries(policy.secrets)) {
    if (secret.from_file && mayBeGone.includes(secret.from_file) && !existsSync(secret.from_file)) continue;
    valueOfSecret(name, secret, env);
    const { from_env, from_file, variable = name } = secret;
    const twice = passed.find((each) => each === from_env || each === variable);
    if (twice)
      throw invalid(`${twice} is a secret, and \`pass_env\` would hand it to code.`, 'Take it out of `pass_env`.');
    const share = from_file && shares.find((folder) => holds(folder, from_file));
    if (share) throw invalid(`The file of the secret ${name} lies in the share ${share}.`, 'Move it out.');
  }
  for (const [who, own] of everyone)
    for (const kind of ['secrets', 'mcp_servers'] as const) {
      const unknown = own[kind]?.find((name) => !Object.hasOwn(policy[kind], name));
      if (unknown) throw invalid(`${who} lists ${unknown}, which is not under \`${kind}\`.`);
    }
}

function holds(folder: string, file: string): boolean {
  const way = relative(realpathSync(folder), realpathSync(file));
  return !isAbsolute(way) && !/^\.\.([/\\]|$)/.test(way);
}
