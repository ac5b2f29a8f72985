import { parseRequirement, type Requirement } from '../packages/requirement.ts';
import type { RequirementSet } from '../packages/requirements-file.ts';
import { scriptDependencies } from '../packages/script-block.ts';
import type { Held } from '../../sandbox/messages.ts';
import { Job, type Outcome } from '../jobs/job.ts';
import { installFor, type Place } from '../packages/gated-install.ts';

export interface Needs {
  held: Held;
  given: RequirementSet | undefined;
  /** The imports that are missing by now. */
  review: () => Promise<string[]>;
}

/** Installs what some code needs, before it starts. Returns an outcome if that failed. */
export async function provide(place: Place, { held, given, review }: Needs): Promise<Outcome | undefined> {
  const { call, session, sandbox, job } = place;
  const { rules } = call.runtime;
  const listed = held.script_block === undefined ? [] : scriptDependencies(held.script_block, sandbox.hello.python);
  const unmet = (all: Requirement[]): Requirement[] => all.filter(({ text }) => !session.satisfied.has(text));
  const declared = unmet([...(given?.requirements ?? []), ...listed.map((text) => parseRequirement(text))]);
  const behind = (imports: string[]): Requirement[] => {
    const names = new Set(imports.flatMap((name) => rules.byImport.get(name) ?? []));
    return unmet([...names].filter((name) => rules.isAllowed(name)).map((name) => parseRequirement(name)));
  };
  job.notices.push(...(given?.notices ?? []));
  if (call.dryRun) {
    const skipped = [...declared, ...behind(held.imports)].map(({ text }) => text);
    if (skipped.length > 0)
      job.notices.push(`A dry run installs nothing. A real run would first see to: ${skipped.join(', ')}.`);
    return undefined;
  }
  // A declared package may itself provide a missing import, so those come first.
  const failure = await installQuietly(place, declared, given?.constraints ?? []);
  if (failure) return failure;
  return installQuietly(
    place,
    behind(declared.length > 0 && held.imports.length > 0 ? await review() : held.imports),
    [],
  );
}

/** The installer's log is kept out of the program's output. */
async function installQuietly(
  place: Place,
  requirements: Requirement[],
  constraints: string[],
): Promise<Outcome | undefined> {
  const { session, job } = place;
  if (requirements.length === 0) return undefined;
  const step = new Job('install', job.principal, job.summary);
  job.onCancel = () => step.cancel();
  if (job.cancelled) step.cancel();
  const done = await installFor(
    { ...place, job: step },
    { requirements, constraints, upgrade: false, dryRun: false },
    () => job.markUnderWay(),
  );
  job.notices.push(...step.notices);
  if ('status' in done) {
    job.notices.push('The code did not run, as its dependencies could not be installed.');
    return { ...done, log: step.output[0].read(0, 4000).text };
  }
  for (const { kind, text } of requirements) if (kind !== 'path') session.satisfied.add(text);
  if (done.installed.length > 0 && !place.call.caller.plain) {
    job.notices.push(`Installed first: ${done.installed.map(({ name, version }) => `${name} ${version}`).join(', ')}.`);
  }
  return undefined;
}
