import { existsSync } from 'node:fs';
import { homedir } from 'node:os';
import { resolve } from 'node:path';
import { type Engine, findEngine, unlessGone } from '../docker/engine.ts';
import { ENGINE_CONTAINER, hostPathOf, nestedPath } from '../docker/nested.ts';
import type { Settings } from '../policy/settings.ts';
import { BASE_IMAGE_PLAN, Builder } from './builder.ts';
import type { Consent } from './consent.ts';
import { ensureTarget } from './images.ts';
import { say } from './terminal.ts';

const IMAGE = 'pymcp-engine:latest';

export const ENGINE_CONTAINER_PLAN = `Your Docker has no gVisor. Set-up will run a second engine, with gVisor, in a container of it:
  - the container ${ENGINE_CONTAINER} is privileged, which is as good as root where your Docker runs. It has no network.
  - it can read your home folder and the folders in PYMCP_SHARES, so that \`--share\` works. Code sees only what you share.
  - images and workspaces are in the volume ${ENGINE_CONTAINER}.
${BASE_IMAGE_PLAN}`;

/** Makes the container again if it is another release's. It continues seeing the folders that it saw. */
export async function updateEngineContainer(engine: Engine, settings: Settings, consent: Consent): Promise<Engine> {
  if (!engine.outer || !engine.outdated) return engine;
  const { Mounts } = await engine.outer.getContainer(ENGINE_CONTAINER).inspect();
  await consent.require(
    `The container ${ENGINE_CONTAINER} is out of date. Set-up will make it anew. Running sandboxes end; workspaces are kept.\n${BASE_IMAGE_PLAN}`,
  );
  const seen = Mounts.flatMap(({ Type, Destination }) =>
    Type === 'bind' ? resolve(hostPathOf(Destination)) : [],
  ).filter((path) => existsSync(path));
  const builder = new Builder(engine.outer, settings, consent);
  return installEngineContainer(builder, engine.address, { ...settings, shares: [...settings.shares, ...seen] }, false);
}

/** Route 3. The container is made again, and its volume stays. With `refresh`, the image gets the latest runsc. */
export async function installEngineContainer(
  builder: Builder,
  address: string,
  settings: Settings,
  refresh: boolean,
): Promise<Engine> {
  const { docker } = builder;
  await ensureTarget(builder, 'engine', IMAGE, refresh);
  say(`starting the container ${ENGINE_CONTAINER}`);
  await docker.getContainer(ENGINE_CONTAINER).remove({ force: true }).catch(unlessGone);
  await docker.createContainer({
    name: ENGINE_CONTAINER,
    Image: IMAGE,
    // Set-up loads the sandbox image itself, with the packages that were baked in.
    Env: ['PYMCP_LOAD_IMAGE=false'],
    HostConfig: {
      Privileged: true,
      NetworkMode: 'none',
      RestartPolicy: { Name: 'unless-stopped' },
      Mounts: [
        { Type: 'volume', Source: ENGINE_CONTAINER, Target: '/var/lib/docker' },
        ...visibleFolders(settings).map((Source) => ({
          Type: 'bind' as const,
          Source,
          Target: nestedPath(Source),
          ReadOnly: true,
        })),
      ],
    },
  });
  return findEngine({ ...settings.env, PYMCP_DOCKER_HOST: address });
}

function visibleFolders(settings: Settings): string[] {
  return [
    ...new Set([
      homedir(),
      ...settings.shares,
      ...Object.values(settings.principals).flatMap(({ shares }) => shares ?? []),
    ]),
  ];
}
