import { existsSync, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { PymcpError } from '../base/errors.ts';
import { type Engine, findEngine } from '../docker/engine.ts';
import { INSTALLED_SCRIPT, PRIVATE_ENGINE } from '../docker/private-engine.ts';
import { readHostNetwork } from '../gateway/host-settings.ts';
import { withoutCredentials } from '../telemetry/secrets.ts';
import type { Settings } from '../policy/settings.ts';
import { BASE_IMAGE_PLAN } from './builder.ts';
import type { Consent } from './consent.ts';
import { runAsRoot } from './engine-script.ts';
import { downloadRunsc } from './runsc-release.ts';
import { isRoot, mayBecomeRoot } from './sudo.ts';

export const PRIVATE_ENGINE_PLAN = `Set-up will install, as root, a private Docker engine with gVisor:
  - dockerd, iproute2 and acl from this machine's packages, where missing. No package is removed, and a Docker of your own is not touched.
  - runsc, in /usr/local/lib/pymcp; settings in /etc/pymcp; images and workspaces in /var/lib/pymcp-engine.
  - a systemd unit that starts it or, with no systemd, a sudo rule for that one command.
${BASE_IMAGE_PLAN}
You get access to its socket. An engine's socket is as good as root on this machine.`;

const REWRITE_PLAN = `Set-up will write its settings anew, as root, and restart it. Running sandboxes end; workspaces are kept.
${BASE_IMAGE_PLAN}`;

/** Where scripts/engine.sh looks. A user's own PATH often lacks sbin. */
const ROOTS_PATH = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];

export function hasDockerd(): boolean {
  return ROOTS_PATH.some((folder) => existsSync(join(folder, 'dockerd')));
}

export function hasApt(): boolean {
  return existsSync('/usr/bin/apt-get');
}

/** Gives the engine the proxy that this shell has. A shell that has none takes nothing away. */
export async function updateProxy(engine: Engine, settings: Settings, consent: Consent): Promise<Engine> {
  const { httpProxy, httpsProxy, noProxy = '' } = readHostNetwork(settings);
  if (!httpProxy && !httpsProxy) return engine;
  const differs = (ours: string | undefined, its = ''): boolean =>
    ours !== undefined && withoutCredentials(ours) !== withoutCredentials(its);
  const isStale =
    differs(httpProxy, engine.info.HttpProxy) ||
    differs(httpsProxy, engine.info.HttpsProxy) ||
    differs(noProxy, engine.info.NoProxy);
  if (!isStale || !mayBecomeRoot()) return engine;
  await consent.require(`The private engine does not use your proxy.\n${REWRITE_PLAN}`);
  return installPrivateEngine(settings, undefined);
}

/** Route 2. `runsc` is a binary of the user's, or `latest` to replace the one that is installed. */
export async function installPrivateEngine(settings: Settings, runsc: string | undefined): Promise<Engine> {
  const { env } = settings;
  const runtime = env.PYMCP_RUNTIME || 'runsc';
  const uid = String(isRoot() ? (env.SUDO_UID ?? 0) : process.getuid?.());
  const folder = mkdtempSync(join(tmpdir(), 'pymcp-runsc-'));
  try {
    const source = await chooseRunsc(settings, runsc, runtime, folder);
    await runAsRoot(settings, ['install', uid, runtime, source]).done;
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
  // The engine reads its runtimes a moment after it has been told to.
  for (let attempt = 0; ; attempt++) {
    try {
      return await findEngine({ ...env, PYMCP_DOCKER_HOST: PRIVATE_ENGINE });
    } catch (error) {
      if (attempt === 20) throw error;
      await sleep(250);
    }
  }
}

async function chooseRunsc(
  settings: Settings,
  given: string | undefined,
  runtime: string,
  folder: string,
): Promise<string> {
  if (given !== undefined && given !== 'latest') {
    if (statSync(given, { throwIfNoEntry: false })?.isFile()) return resolve(given);
    throw new PymcpError(
      'invalid_argument',
      `--runsc ${given} is not a file.`,
      'Give the path of a runsc binary, or `latest`.',
    );
  }
  const installed = existsSync(join(dirname(INSTALLED_SCRIPT), 'runtimes', runtime));
  if (installed && given === undefined) return 'keep';
  const release = await downloadRunsc(settings, folder);
  // Debian's build may well be older than the one that is there.
  if (release || !installed) return release ?? 'debian';
  const hint = 'Set PYMCP_RUNSC_URL to a mirror, or give the path of a binary.';
  throw new PymcpError('engine_unavailable', 'No newer runsc could be downloaded. The present one stays.', hint);
}
