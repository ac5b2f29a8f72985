import { existsSync } from 'node:fs';
import { hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { candidates, type Engine, findEngine, PRIVATE_ENGINE, reach } from '../docker/engine.ts';
import type { Settings } from '../policy/settings.ts';
import { Builder } from './builder.ts';
import { ENGINE_CONTAINER_PLAN, installEngineContainer } from './engine-container.ts';
import { canBecomeRoot } from './engine-script.ts';
import { ensureImages } from './images.ts';
import { installPrivateEngine, PRIVATE_ENGINE_PLAN } from './private-engine.ts';
import { askYesOrNo, say } from './terminal.ts';

export interface SetupOptions {
  yes?: boolean;
  runsc?: string;
  packages?: string[];
  /** Runs a trivial program in a sandbox with these settings. */
  prove: (settings: Settings) => Promise<void>;
}

/** Takes the first route that works: an engine that is there, a private one, one in a container. */
export async function setUp(settings: Settings, options: SetupOptions): Promise<void> {
  const agree = agreement(options.yes);
  const finish = async (engine: Engine): Promise<void> => {
    await ensureImages(engine, settings, { packages: options.packages, agree });
    await options.prove({ ...settings, env: { ...settings.env, PYMCP_DOCKER_HOST: engine.address } });
    say(`ready: gVisor (${engine.runtime}) on the engine at ${engine.address}`);
  };
  try {
    const present = options.runsc === undefined ? await findEngine(settings.env) : undefined;
    for (const share of settings.shares) present?.enginePath(share);
    if (present) return await finish(present);
  } catch (error) {
    if (!hasCode(error, 'engine_unavailable', 'isolation_unproved', 'invalid_setting')) throw error;
    say(messageOf(error));
  }
  const engine = await install(settings, options.runsc, agree);
  await finish(engine);
  const found = await findEngine(settings.env).catch(() => undefined);
  if (found?.address !== engine.address)
    say(`DOCKER_HOST names another engine, so set PYMCP_DOCKER_HOST=${engine.address}`);
}

export function agreement(yes: boolean | undefined): (plan: string) => Promise<void> {
  return async (plan) => {
    process.stderr.write(`${plan}\n`);
    const answer = yes || (await askYesOrNo('Go on?'));
    if (answer === undefined)
      throw new PymcpError(
        'confirmation_unavailable',
        'There is no terminal to ask on.',
        'Run `pymcp setup --yes` to agree.',
      );
    if (!answer)
      throw new PymcpError(
        'confirmation_declined',
        'Nothing more was installed.',
        'Run `pymcp setup` when you are ready.',
      );
  };
}

async function install(
  settings: Settings,
  runsc: string | undefined,
  agree: (plan: string) => Promise<void>,
): Promise<Engine> {
  const named = settings.env.PYMCP_DOCKER_HOST;
  const hasTools = ['/usr/bin/apt-get', '/usr/bin/dockerd'].some((path) => existsSync(path));
  if ((!named || named === PRIVATE_ENGINE) && canBecomeRoot() && hasTools) {
    await agree(PRIVATE_ENGINE_PLAN);
    return installPrivateEngine(settings, runsc);
  }
  if (runsc !== undefined && runsc !== 'latest') {
    throw new PymcpError(
      'invalid_argument',
      '--runsc PATH is for the private engine, which needs Linux and root.',
      'Unset PYMCP_DOCKER_HOST, or leave it out.',
    );
  }
  for (const address of candidates(settings.env)) {
    const outer = await reach(address, settings.env).catch(() => undefined);
    if (!outer) continue;
    await agree(ENGINE_CONTAINER_PLAN);
    return installEngineContainer(new Builder(outer.docker, settings, agree), address, settings, runsc === 'latest');
  }
  const mend = named
    ? 'Start that engine, or unset PYMCP_DOCKER_HOST.'
    : 'Run it as root or with sudo on Debian or Ubuntu, or start Docker first.';
  throw new PymcpError('engine_unavailable', 'No Docker answers, and none can be installed from here.', mend);
}
