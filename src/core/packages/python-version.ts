import { satisfies, validRange } from '@renovatebot/pep440';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { PYTHON_VERSIONS } from '../../policy/environments.ts';
import type { Call } from '../call.ts';
import { presentEnvironments } from '../diagnostics/list-environments.ts';
import { probe } from '../diagnostics/probe.ts';
import type { Uses } from '../services.ts';

interface Asker {
  call: Call;
  services: Uses<'settings' | 'sessions' | 'starter'>;
  /** The session's. */
  python: string;
}

/** Whether the version is in any of the ranges. An empty one allows all. */
export function admits(ranges: string[], version: string): boolean {
  return ranges.some((range) => range === '' || satisfies(version.replace(/\+$/, ''), range, { prereleases: true }));
}

/** Refuses a session whose Python is in none of the ranges, and says how to get one that is. */
export async function requirePython(
  asker: Asker,
  subject: string,
  wanted: string[] | string | undefined,
): Promise<void> {
  // `>=3.6.*` is common, though it is not valid.
  const ranges = [wanted ?? ''].flat().map((range) => range.replace(/([<>]=?\s*[\d.]+)\.\*/g, '$1'));
  if (ranges.some((range) => range !== '' && !validRange(range)))
    throw new PymcpError(
      'invalid_argument',
      `${subject} asks for Python "${ranges.join(' or ')}", which is no range of versions.`,
      'Correct `requires-python`.',
    );
  if (admits(ranges, asker.python)) return;
  throw new PymcpError(
    'python_version_mismatch',
    `${subject} requires Python ${ranges.join(' or ')}, and this environment has ${asker.python}. Nothing was installed or run.`,
    await wayTo(asker, ranges),
  );
}

async function wayTo({ call, services }: Asker, ranges: string[]): Promise<string> {
  const use = (name: string): string => `\`session: "new"\` and \`environment: "${name}"\``;
  for (const name of (await presentEnvironments(services)).keys()) {
    if (name === call.opened?.environment) continue;
    const python = await probe(services, call.caller.profile, name, async ({ hello }) => hello.python).catch(ignore);
    if (python && admits(ranges, python))
      return `The environment ${name} has Python ${python}. Start again there, with ${use(name)}.`;
  }
  // Set-up takes the latest release of a line.
  const line = PYTHON_VERSIONS.findLast((each) => admits(ranges, `${each}.99`));
  if (!line)
    return `pymcp setup builds the latest of Python ${PYTHON_VERSIONS.join(', ')}, and none fits. Change the requirement, or ask the operator for an environment with an image that has it.`;
  return services.settings.backend === 'docker'
    ? `Ask the user to run \`pymcp setup --python ${line}\`. Then start again with ${use(`py${line}`)}.`
    : `Ask the operator to add an environment with Python ${line} to the policy. \`pymcp setup --python ${line}\` builds an image for it.`;
}
