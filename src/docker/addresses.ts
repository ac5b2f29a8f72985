import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { z } from 'zod';
import { attempt } from '../base/errors.ts';
import { namesIn, readTextIfThere } from '../base/files.ts';
import type { Environment } from '../policy/settings.ts';
import { INSTALLED_SCRIPT, PRIVATE_ENGINE } from './private-engine.ts';

/** Below the home folder: Docker Desktop's two, Colima's two, OrbStack's and Rancher Desktop's. */
const DESKTOP_SOCKETS = [
  '.docker/run/docker.sock',
  '.docker/desktop/docker.sock',
  '.colima/default/docker.sock',
  '.config/colima/default/docker.sock',
  '.orbstack/run/docker.sock',
  '.rd/docker.sock',
];

const dockerConfig = z.object({ currentContext: z.string() });
// A remote context is often somebody's production server, so it is used only if PYMCP_DOCKER_HOST names it.
const localContext = z.object({
  Name: z.string(),
  Endpoints: z.object({ docker: z.object({ Host: z.string().regex(/^(unix|npipe):\/\//) }) }),
});

/** Where to look for an engine. The order does not follow the current context, as workspaces stay where they were made. */
export function candidates(env: Environment): string[] {
  if (env.PYMCP_DOCKER_HOST) return [env.PYMCP_DOCKER_HOST];
  const rootless = env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`;
  const sockets = [...DESKTOP_SOCKETS.map((path) => join(homeOf(env), path)), join(rootless, 'docker.sock')];
  return distinct([
    env.DOCKER_HOST,
    existsSync(INSTALLED_SCRIPT) && PRIVATE_ENGINE,
    process.platform === 'win32' ? 'npipe:////./pipe/docker_engine' : 'unix:///var/run/docker.sock',
    ...sockets.filter((path) => existsSync(path)).map((path) => `unix://${path}`),
    ...contexts(env).values(),
  ]);
}

/** The user's own Dockers, first the one that their `docker` command talks to. */
export function usersDockers(env: Environment): string[] {
  const current = env.DOCKER_CONTEXT || readJson(join(configFolder(env), 'config.json'), dockerConfig)?.currentContext;
  const chosen = env.PYMCP_DOCKER_HOST || env.DOCKER_HOST || contexts(env).get(current ?? '');
  return distinct([chosen, ...candidates(env)]).filter((address) => address !== PRIVATE_ENGINE);
}

/** The addresses of `docker context ls` that are on this machine, by name. */
function contexts(env: Environment): Map<string, string> {
  const folder = join(configFolder(env), 'contexts/meta');
  // `sudo docker` leaves files there that only root can read. They are only hints, so they stop nothing.
  const found = attempt(() => namesIn(folder))?.flatMap(
    (id) => readJson(join(folder, id, 'meta.json'), localContext) ?? [],
  );
  return new Map(found?.map(({ Name, Endpoints }) => [Name, Endpoints.docker.Host]));
}

function homeOf(env: Environment): string {
  return env.HOME || homedir();
}

function configFolder(env: Environment): string {
  return env.DOCKER_CONFIG || join(homeOf(env), '.docker');
}

function readJson<T>(path: string, schema: z.ZodType<T>): T | undefined {
  return attempt(() => schema.parse(JSON.parse(readTextIfThere(path) ?? '')));
}

function distinct(addresses: (string | false | undefined)[]): string[] {
  return [...new Set(addresses.filter((address): address is string => Boolean(address)))];
}
