import { readFileSync, realpathSync, statSync } from 'node:fs';
import { homedir, totalmem } from 'node:os';
import { basename, dirname, join, resolve } from 'node:path';
import { decodeFile } from '../base/encodings.ts';
import { messageOf, PymcpError } from '../base/errors.ts';
import { MB, sha256 } from '../base/text.ts';
import { checkCredentials } from './credentials.ts';
import { type Environment, type Flags, type ReadPolicy, readPolicy } from './read-policy.ts';
import { grantsOf, NAME, NAME_RULE, type Policy, type PrincipalPolicy } from './schema.ts';
import { completeServer, type McpServer } from './server-credentials.ts';

export type { Environment };

/** A running server has one such object. `live-policy.ts` changes it in place, so read a value when it is needed. */
export interface Settings extends Policy {
  confirmation: NonNullable<Policy['confirmation']>;
  sessions: Policy['sessions'] & { max: number; pool_size: number };
  mcp_servers: Record<string, McpServer>;
  backend: 'docker' | 'kubernetes';
  multiTenant: boolean;
  stateDir: string;
  /** The server's own, which no share may show. */
  privatePaths: string[];
  installation: string;
  logLevel: string;
  caCertificates: string;
  /** The values of every `pass_env`. */
  passedEnv: Record<string, string>;
  /** For the few readers of other tools' settings: proxies, pip, Docker, tokens. */
  env: Environment;
  /** What they were made from. A `problem` says why the file as it is now was refused. */
  source: ReadPolicy & { flags: Flags; problem?: string; needsRestart?: string[] };
}

export function installationOf(env: Environment): string {
  const installation = env.PYMCP_INSTALLATION || sha256(stateDirOf(env)).slice(0, 12);
  if (!NAME.test(installation)) throw new PymcpError('invalid_setting', `PYMCP_INSTALLATION: ${NAME_RULE}.`);
  return installation;
}

/**
 * The policy, with its paths resolved, its defaults filled in, and what it names checked. A key's file that the `running`
 * policy has too may have gone: deleting a leaked key must not hold up the change that closes its host.
 */
export async function loadSettings(env: Environment, flags: Flags = {}, running?: ReadPolicy): Promise<Settings> {
  const source = { ...(await readPolicy(env, flags)), flags };
  const [policy, { locate }] = [structuredClone(source.policy), source];
  const [stateDir, installation] = [stateDirOf(env), installationOf(env)];
  const backend = oneOf(env, 'PYMCP_BACKEND', ['docker', 'kubernetes']);
  if (
    backend === 'kubernetes' &&
    [policy, ...grantsOf(policy)].some(({ shares, writable }) => shares?.length || writable?.length)
  ) {
    throw new PymcpError(
      'invalid_setting',
      'A pod cannot see a folder of the server, so Kubernetes has no shares.',
      'Remove the share, and bring files in with request_upload or `pymcp cp`.',
    );
  }
  const located = (key: string, paths: string[] = []): string[] => paths.map((path) => locate(key, path));
  const writable = located('writable', policy.writable);
  const shares = sharedFolders([...located('shares', policy.shares), ...writable]);
  const withFolders = (own: PrincipalPolicy): PrincipalPolicy => {
    if (!own.shares && !own.writable) return own;
    // Its own shares are not writable by the grant for everyone's.
    const granted = located('principals', own.writable);
    const inherited = policy.principals['*']?.shares;
    const read = (own.shares ?? inherited) ? located('principals', own.shares ?? inherited) : shares;
    return { ...own, shares: sharedFolders([...read, ...granted]), writable: granted };
  };
  const { client_secret_env: clientSecret } = policy.oidc ?? {};
  if (clientSecret && !env[clientSecret])
    throw new PymcpError('invalid_setting', `\`oidc.client_secret_env\` names ${clientSecret}, which is not set.`);
  const { ca_file: caFile } = policy.network;
  const passed = [policy.network, ...grantsOf(policy)].flatMap(({ pass_env }) => pass_env ?? []);
  const settings: Settings = {
    ...policy,
    secrets: mapValues(policy.secrets, (secret) => ({
      ...secret,
      from_file: secret.from_file && locate('secrets', secret.from_file),
    })),
    mcp_servers: mapValues(policy.mcp_servers, (server, name) =>
      completeServer(name, server, locate('mcp_servers', '.'), env),
    ),
    confirmation: policy.confirmation ?? 'destructive',
    shares,
    writable,
    outbox: policy.outbox && locate('outbox', policy.outbox),
    principals: mapValues(policy.principals, withFolders),
    groups: mapValues(policy.groups, withFolders),
    sessions: {
      ...policy.sessions,
      max: policy.sessions.max ?? Math.max(2, Math.floor(totalmem() / (512 * MB))),
      pool_size: policy.sessions.pool_size ?? (flags.http ? 4 : 1),
    },
    backend,
    multiTenant: flags.http ?? false,
    stateDir,
    privatePaths: [stateDir, defaultStateDir(env), env.PYMCP_TOKENS_FILE ?? '']
      .filter(Boolean)
      .map((path) => realPath(resolve(path))),
    installation,
    logLevel: oneOf(env, 'PYMCP_LOG_LEVEL', ['info', 'error', 'warn', 'debug']),
    caCertificates: caFile ? readCertificates(locate('network.ca_file', caFile)) : '',
    passedEnv: Object.fromEntries(passed.map((name) => [name, requireVariable(env, name)])),
    env,
    source,
  };
  const mayBeGone = Object.values(running?.policy.secrets ?? {}).flatMap(({ from_file }) => from_file ?? []);
  checkCredentials(
    settings,
    env,
    mayBeGone.map((path) => locate('secrets', path)),
  );
  return settings;
}

function mapValues<T, U>(record: Record<string, T>, change: (value: T, key: string) => U): Record<string, U> {
  return Object.fromEntries(Object.entries(record).map(([key, value]) => [key, change(value, key)]));
}

function oneOf<T extends string>(env: Environment, variable: string, allowed: [T, ...T[]]): T {
  const value = (env[variable]?.toLowerCase() || allowed[0]) as T;
  if (allowed.includes(value)) return value;
  throw new PymcpError(
    'invalid_setting',
    `${variable} is "${env[variable]}", and must be one of: ${allowed.join(', ')}.`,
  );
}

function stateDirOf(env: Environment): string {
  return realPath(resolve(env.PYMCP_STATE_DIR || defaultStateDir(env)));
}

function defaultStateDir(env: Environment): string {
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Application Support', 'pymcp');
  if (process.platform === 'win32') return join(env.LOCALAPPDATA ?? homedir(), 'pymcp');
  return join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'pymcp');
}

/** The same whether or not the folder exists, since the installation's name follows from it. */
function realPath(path: string): string {
  try {
    return realpathSync.native(path);
  } catch {
    return join(realPath(dirname(path)), basename(path));
  }
}

function sharedFolders(paths: string[]): string[] {
  const folders = [...new Set(paths)];
  for (const folder of folders) {
    if (!statSync(folder, { throwIfNoEntry: false })?.isDirectory() || basename(folder) === '') {
      throw new PymcpError('invalid_setting', `The share ${folder} is not a folder, or is the root.`);
    }
    const twin = folders.find((other) => other !== folder && basename(other) === basename(folder));
    if (twin) {
      const message = `The shares ${folder} and ${twin} would both be /mnt/${basename(folder)}.`;
      throw new PymcpError('invalid_setting', message, 'Share one of them through a link with another name.');
    }
  }
  return folders;
}

function readCertificates(path: string): string {
  try {
    const text = decodeFile(readFileSync(path));
    if (!text.includes('-----BEGIN CERTIFICATE-----')) throw new Error('it holds no PEM certificate');
    return text;
  } catch (error) {
    throw new PymcpError('invalid_setting', `PYMCP_CA_FILE is ${path}: ${messageOf(error)}`);
  }
}

function requireVariable(env: Environment, name: string): string {
  const value = env[name];
  if (value === undefined) throw new PymcpError('invalid_setting', `PYMCP_PASS_ENV names ${name}, which is not set.`);
  return value;
}
