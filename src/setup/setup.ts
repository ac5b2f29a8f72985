import { type ErrorCode, hasCode, messageOf, PymcpError } from '../base/errors.ts';
import { usersDockers } from '../docker/addresses.ts';
import { type Engine, findEngine, reach } from '../docker/engine.ts';
import { PRIVATE_ENGINE } from '../docker/private-engine.ts';
import type { Settings } from '../policy/settings.ts';
import { Builder } from './builder.ts';
import { Consent } from './consent.ts';
import { ENGINE_CONTAINER_PLAN, installEngineContainer, updateEngineContainer } from './engine-container.ts';
import { ensureImages, type ImageOptions } from './images.ts';
import { hasApt, hasDockerd, installPrivateEngine, PRIVATE_ENGINE_PLAN, updateProxy } from './private-engine.ts';
import { becomeRoot, mayBecomeRoot } from './sudo.ts';
import { say } from './terminal.ts';

export interface SetupOptions extends Omit<ImageOptions, 'consent'> {
  yes?: boolean;
  runsc?: string;
  /** Runs a trivial program in a sandbox with these settings. */
  checkIsolation: (settings: Settings) => Promise<void>;
}

/** Takes the first route that works: an engine that is there, a private one, one in a container. */
export async function setUp(settings: Settings, options: SetupOptions): Promise<void> {
  const consent = new Consent(options.yes);
  const finish = async (engine: Engine): Promise<void> => {
    await ensureImages(engine, settings, { ...options, consent });
    await options.checkIsolation({ ...settings, env: { ...settings.env, PYMCP_DOCKER_HOST: engine.address } });
    say(`ready: gVisor (${engine.runtime}) on the engine at ${engine.address}`);
  };
  const orNextRoute =
    (...codes: ErrorCode[]) =>
    (error: unknown): undefined => {
      if (!hasCode(error, ...codes)) throw error;
      say(messageOf(error));
    };
  const present =
    options.runsc === undefined &&
    (await findUsable(settings).catch(orNextRoute('engine_unavailable', 'isolation_unproved', 'invalid_setting')));
  if (present) {
    const done = finish(await update(present, settings, consent));
    if (await done.then(() => true, orNextRoute('isolation_unproved'))) return;
  }
  const engine = await install(settings, options.runsc, consent);
  await finish(engine);
  const found = await findEngine(settings.env).catch(() => undefined);
  if (found?.address !== engine.address)
    say(`DOCKER_HOST names another engine, so set PYMCP_DOCKER_HOST=${engine.address}`);
}

/** An engine in a container is of no use if it cannot see the shares. */
async function findUsable(settings: Settings): Promise<Engine> {
  const engine = await findEngine(settings.env);
  for (const share of settings.shares) engine.enginePath(share);
  return engine;
}

function mayUsePrivateEngine({ env }: Settings): boolean {
  return !env.PYMCP_DOCKER_HOST || env.PYMCP_DOCKER_HOST === PRIVATE_ENGINE;
}

/** The engine works as it is, so a no stops nothing. */
async function update(engine: Engine, settings: Settings, consent: Consent): Promise<Engine> {
  try {
    if (engine.address === PRIVATE_ENGINE) return await updateProxy(engine, settings, consent);
    return await updateEngineContainer(engine, settings, consent);
  } catch (error) {
    if (!hasCode(error, 'confirmation_unavailable', 'confirmation_declined')) throw error;
    say('the engine stays as it is; `pymcp setup --yes` updates it');
    return engine;
  }
}

async function install(settings: Settings, runsc: string | undefined, consent: Consent): Promise<Engine> {
  const named = settings.env.PYMCP_DOCKER_HOST;
  const ownRunsc = runsc !== undefined && runsc !== 'latest';
  const outer = await firstThatAnswers(settings);
  // Debian's dockerd conflicts with the packages of Docker Desktop and similar ones, so it is not put beside one of those.
  const canHaveDockerd = hasDockerd() || (hasApt() && (!outer || ownRunsc));
  if (mayUsePrivateEngine(settings) && canHaveDockerd && mayBecomeRoot()) {
    await consent.require(PRIVATE_ENGINE_PLAN);
    if (becomeRoot()) return installPrivateEngine(settings, runsc);
  }
  if (ownRunsc) {
    throw new PymcpError(
      'invalid_argument',
      '--runsc PATH is for the private engine, which needs Linux and root.',
      'Unset PYMCP_DOCKER_HOST, or leave it out.',
    );
  }
  if (outer) {
    await consent.require(ENGINE_CONTAINER_PLAN);
    const builder = new Builder(outer.docker, settings, consent);
    return installEngineContainer(builder, outer.address, settings, runsc === 'latest');
  }
  const hint = named
    ? 'Start that engine, or unset PYMCP_DOCKER_HOST.'
    : 'On Debian or Ubuntu, run it as root, or on a terminal as a user who may use sudo. Or start Docker first.';
  throw new PymcpError('engine_unavailable', 'No Docker answers, and none can be installed from here.', hint);
}

async function firstThatAnswers({ env }: Settings): Promise<Pick<Engine, 'address' | 'docker'> | undefined> {
  for (const address of usersDockers(env)) {
    const reached = await reach(address, env).catch(() => undefined);
    if (reached) return { address, docker: reached.docker };
  }
  return undefined;
}
