import { PymcpError } from '../base/errors.ts';
import { checkPython } from '../core/diagnostics/health-check.ts';
import { probe } from '../core/diagnostics/probe.ts';
import { findEngine } from '../docker/engine.ts';
import { environmentsOf } from '../policy/environments.ts';
import { LOCAL } from '../policy/profile.ts';
import { loadSettings, type Settings } from '../policy/settings.ts';
import { Consent } from '../setup/consent.ts';
import { ensureImages } from '../setup/images.ts';
import { say } from '../setup/terminal.ts';
import { withCore } from './local.ts';

export async function main(): Promise<undefined> {
  const settings = await loadSettings(process.env);
  // A cluster's nodes pull their images themselves, and a launcher pulls none.
  if (settings.backend === 'docker' && !settings.env.PYMCP_LAUNCHER)
    await ensureImages(await findEngine(settings.env), settings, { consent: new Consent() });
  await checkIsolation(settings);
}

/** Runs a trivial program in each environment. */
export function checkIsolation(settings: Settings): Promise<void> {
  return withCore(settings, async (core) => {
    for (const name of environmentsOf(settings).keys()) {
      const { ok, detail, next_step } = await probe(core, core.profile(LOCAL), name, checkPython);
      if (!ok) throw new PymcpError('not_in_image', `${name}: ${detail}`, next_step);
      say(`${name}: ${detail}`);
    }
  });
}
