import { asPymcpError } from '../../base/errors.ts';
import { type Environment, environmentsOf, ON_REQUEST } from '../../policy/environments.ts';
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
  services: Uses<'settings' | 'sessions' | 'starter'>,
): Promise<Outcome<{ environments: EnvironmentSummary[] }>> {
  const environments: EnvironmentSummary[] = [];
  for (const [name, { description }] of await presentEnvironments(services)) {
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

/** With those that set-up has built. A cluster cannot tell which, so there the policy has to name them. */
export async function presentEnvironments({
  settings,
  starter,
}: Uses<'settings' | 'starter'>): Promise<Map<string, Environment>> {
  const named = environmentsOf(settings);
  for (const [name, environment] of settings.backend === 'docker' ? ON_REQUEST : []) {
    const built = starter().then(({ backend }) => backend.describe(environment.image));
    if ((await built.then(Boolean, () => false)) && !named.has(name)) named.set(name, environment);
  }
  return named;
}
