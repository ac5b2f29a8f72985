import { readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import Docker from 'dockerode';
import { hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { inTime } from '../base/waiting.ts';
import type { Environment } from '../policy/settings.ts';
import { candidates } from './addresses.ts';
import { reachNested } from './nested.ts';
import { PRIVATE_ENGINE, startPrivateEngine } from './private-engine.ts';

export interface EngineInfo {
  ServerVersion: string;
  NCPU: number;
  MemTotal: number;
  MemoryLimit: boolean;
  Runtimes?: Record<string, { path?: string }>;
  Labels?: string[];
  CgroupVersion?: string;
  SecurityOptions?: string[] | null;
  HttpProxy?: string;
  HttpsProxy?: string;
  NoProxy?: string;
}

export interface Engine {
  address: string;
  docker: Docker;
  info: EngineInfo;
  /** The engine's name for gVisor. */
  runtime: string;
  /** Where the engine sees a folder of this host. */
  enginePath: (hostPath: string) => string;
  /** The Docker at `address`, if the engine itself runs in a container of it. */
  outer?: Docker;
  /** That container is another release's. */
  outdated?: boolean;
}

const ANSWER_MS = 10_000;
/** systemd starts the private engine when the first connection comes. */
const START_MS = 90_000;

/** The first engine that answers and has gVisor. The error lists what was tried. */
export async function findEngine(env: Environment): Promise<Engine> {
  const tried: string[] = [];
  let answered = false;
  for (const address of candidates(env)) {
    try {
      const { docker, info } = await reach(address, env);
      answered = true;
      const nested = await reachNested(docker, address);
      if (nested) {
        const inner = await reach(`unix://${nested.socketPath}`, env);
        return {
          address,
          ...inner,
          runtime: usableRuntime(inner.info, env),
          enginePath: nested.enginePath,
          outer: docker,
          outdated: nested.outdated,
        };
      }
      return { address, docker, info, runtime: usableRuntime(info, env), enginePath: (path) => path };
    } catch (error) {
      tried.push(`${address} (${reason(error)})`);
      // Whoever names an engine would not expect another to be used because theirs is down.
      if (address === env.DOCKER_HOST && !answered) break;
    }
  }
  if (!answered) throw new PymcpError('engine_unavailable', `No Docker engine answers. Tried: ${tried.join('; ')}.`);
  throw new PymcpError('isolation_unproved', `No code was run: no engine can run gVisor. Tried: ${tried.join('; ')}.`);
}

export async function reach(address: string, env: Environment): Promise<{ docker: Docker; info: EngineInfo }> {
  const docker = connect(address, env);
  const patience = address === PRIVATE_ENGINE ? START_MS : ANSWER_MS;
  const ask = (): Promise<EngineInfo> => inTime(patience, docker.info() as Promise<EngineInfo>);
  try {
    return { docker, info: await ask() };
  } catch (error) {
    if (address !== PRIVATE_ENGINE || !hasCode(error, 'ENOENT', 'ECONNREFUSED')) throw error;
    await startPrivateEngine();
    return { docker, info: await ask() };
  }
}

function connect(address: string, env: Environment): Docker {
  const [, scheme, rest = ''] = /^(\w+):\/\/(.*)$/.exec(address) ?? [];
  // dockerode falls back on DOCKER_HOST for whatever is left undefined.
  if (scheme === 'unix' || scheme === 'npipe')
    return new Docker({ socketPath: rest, host: undefined, protocol: 'http' });
  if (scheme !== 'tcp') throw new Error('only unix://, npipe:// and tcp:// addresses are supported');
  const { hostname: host, port } = new URL(`http://${rest}`);
  const folder = env.DOCKER_CERT_PATH;
  const [ca, cert, key] = folder ? ['ca', 'cert', 'key'].map((name) => readFileSync(join(folder, `${name}.pem`))) : [];
  return new Docker({ host, port: port || (folder ? 2376 : 2375), protocol: folder ? 'https' : 'http', ca, cert, key });
}

function usableRuntime(info: EngineInfo, env: Environment): string {
  const runtimes = Object.entries(info.Runtimes ?? {});
  const wanted = env.PYMCP_RUNTIME || 'runsc';
  const named = runtimes.find(([name]) => name === wanted);
  const found =
    named ?? (env.PYMCP_RUNTIME ? undefined : runtimes.find(([, { path = '' }]) => basename(path) === 'runsc'));
  if (!found) throw new Error(`it has no runtime "${wanted}", only ${runtimes.map(([name]) => name).join(', ')}`);
  if (!info.MemoryLimit) throw new Error('it cannot limit memory');
  return found[0];
}

function reason(error: unknown): string {
  if (hasCode(error, 'ENOENT')) return 'no such socket';
  if (hasCode(error, 'EACCES')) return 'this user may not open the socket';
  return hasCode(error, 'ECONNREFUSED') ? 'nothing listens there' : messageOf(error).trim();
}

/** What set-up says of an engine that it has installed. */
export function labelOf({ Labels }: EngineInfo, name: 'runsc' | 'hosts'): string | undefined {
  const key = `pymcp.${name}=`;
  return Labels?.find((label) => label.startsWith(key))?.slice(key.length);
}

export function statusOf(error: unknown): number | undefined {
  return (error as { statusCode?: number } | undefined)?.statusCode;
}

/** For removals, where being gone already is success. */
export function unlessGone(error: unknown): undefined {
  if (statusOf(error) !== 404) throw error;
}
