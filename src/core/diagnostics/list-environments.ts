import { asPymcpError } from '../../base/errors.ts';
import { environmentsOf, FULL } from '../../policy/profile.ts';
import type { Distribution } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { probe } from './probe.ts';

export interface EnvironmentSummary {
  name: string;
  description?: string;
  python_version?: string;
  packages?: Distribution[];
  problem?: string;
}

export async function listEnvironments(
  { caller }: Call,
  _: object,
  services: Uses<'settings' | 'sessions'>,
): Promise<Outcome<{ environments: EnvironmentSummary[] }>> {
  const environments: EnvironmentSummary[] = [];
  const named = environmentsOf(services.settings);
  if (!named.has(FULL.name) && (await hasFullImage(services))) named.set(FULL.name, FULL);
  for (const [name, { description }] of named) {
    const facts = await probe(services, caller.profile, name, async (sandbox) => {
      const { packages } = await sandbox.request('packages', {});
      return {
        python_version: sandbox.hello.python,
        packages: packages.map(({ name, version }) => ({ name, version })),
      };
    }).catch((error: unknown) => ({ problem: `${asPymcpError(error).message} ${asPymcpError(error).nextStep}` }));
    environments.push({ name, description, ...facts });
  }
  return ok({ environments });
}

/** A cluster cannot tell, so there the policy has to name it. */
async function hasFullImage({ settings, sessions }: Uses<'settings' | 'sessions'>): Promise<boolean> {
  if (settings.backend !== 'docker') return false;
  return sessions()
    .then(({ launcher }) => launcher.backend.describe(FULL.image))
    .then(Boolean, () => false);
}
