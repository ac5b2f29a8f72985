import type { Held } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Part } from '../approval/question.ts';
import { newOutput } from '../jobs/job.ts';
import { NeedsConfirmation, type Outcome } from '../outcome.ts';
import { installFor, installIn, type JobScope, partsOfRequest } from '../packages/gated-install.ts';
import { claimsOfInstall, describeInstallPlan } from '../packages/install.ts';
import { parseRequirement, type Requirement } from '../packages/requirement.ts';
import type { RequirementSet } from '../packages/requirements-file.ts';
import { requirePython } from '../packages/python-version.ts';
import { readScriptBlock } from '../packages/script-block.ts';
import { packagesOf } from '../packages/session-packages.ts';
import type { RunFields } from './run-outcome.ts';

export interface Needs {
  held: Held;
  given: RequirementSet | undefined;
  /** The imports that are missing by now. */
  review: () => Promise<string[]>;
}

/** What the code declares and the session lacks. Refuses a script for another Python. */
async function declaredBy(
  scope: JobScope,
  sandbox: Sandbox,
  { held, given }: Omit<Needs, 'review'>,
): Promise<Requirement[]> {
  const { dependencies: listed, 'requires-python': range } = readScriptBlock(held.script_block ?? '');
  await requirePython({ ...scope, python: sandbox.hello.python }, 'The script', range);
  const satisfied = packagesOf(scope.session).satisfiedIn(sandbox);
  return [...(given?.requirements ?? []), ...listed.map((text) => parseRequirement(text))].filter(
    ({ text }) => !satisfied.has(text),
  );
}

/** For the question about the code, so that its install needs no question of its own. */
export async function partsOfInstall(scope: JobScope, sandbox: Sandbox, needs: Omit<Needs, 'review'>): Promise<Part[]> {
  const request = {
    requirements: await declaredBy(scope, sandbox, needs),
    constraints: needs.given?.constraints ?? [],
  };
  if (request.requirements.length === 0 || scope.call.dryRun) return [];
  const plan = await installIn(scope, { ...request, upgrade: false, dryRun: true }, newOutput());
  const strangers = plan.installed.map(({ name }) => name).filter((name) => !scope.services.rules.isTrusted(name));
  const text =
    describeInstallPlan(plan) + (strangers.length > 0 ? ` Not on the trusted list: ${strangers.join(', ')}.` : '');
  return [{ title: 'Its install, which comes first', text, claims: claimsOfInstall(plan) }, ...partsOfRequest(request)];
}

/** Installs what some code needs, before it starts. Returns an outcome if that failed. */
export async function provide(
  scope: JobScope,
  sandbox: Sandbox,
  { held, given, review }: Needs,
): Promise<Outcome<RunFields> | undefined> {
  const { call, session, job } = scope;
  const { rules } = scope.services;
  const unmet = (all: Requirement[]): Requirement[] =>
    all.filter(({ text }) => !packagesOf(session).satisfiedIn(sandbox).has(text));
  const declared = await declaredBy(scope, sandbox, { held, given });
  const behind = (imports: string[]): Requirement[] => {
    const names = new Set(imports.flatMap((name) => rules.byImport.get(name) ?? []));
    return unmet([...names].filter((name) => rules.isAllowed(name)).map((name) => parseRequirement(name)));
  };
  job.notices.push(...(given?.notices ?? []));
  if (call.dryRun) {
    const skipped = [...declared, ...behind([...held.imports, ...held.helpers])].map(({ text }) => text);
    if (skipped.length > 0 && call.caller.triedBy)
      job.notices.push(
        `This code needs ${skipped.join(', ')}, and a dry run installs nothing. So it may stop at an import here. If you allow it, the install comes first.`,
      );
    else if (skipped.length > 0)
      job.notices.push(`A dry run installs nothing. A real run would first see to: ${skipped.join(', ')}.`);
    return undefined;
  }
  // A declared package may itself provide a missing import, so those come first.
  const failure = await installQuietly(scope, sandbox, declared, given?.constraints ?? []);
  if (failure) return failure;
  const imports = declared.length > 0 && held.imports.length > 0 ? await review() : held.imports;
  // A helper may need an older version of what the library would bring.
  await tryHelpers(scope, sandbox, behind(held.helpers));
  return installQuietly(scope, sandbox, behind(imports), []);
}

/** They are only a guess from the code's words, so it runs even if they cannot be had. */
async function tryHelpers(scope: JobScope, sandbox: Sandbox, helpers: Requirement[]): Promise<undefined> {
  const failure = await installQuietly(scope, sandbox, helpers, []).catch((error: unknown) => {
    if (!(error instanceof NeedsConfirmation)) throw error;
    return scope.call.outcomeOf<RunFields>(error);
  });
  if (!failure || scope.job.cancelled) return;
  const names = helpers.map(({ text }) => text);
  scope.job.notices.push(
    `A library may need ${names.join(', ')} for this. It could not be installed first; install_packages says why.`,
  );
}

/** The installer's log is kept out of the program's output. */
async function installQuietly(
  scope: JobScope,
  sandbox: Sandbox,
  requirements: Requirement[],
  constraints: string[],
): Promise<Outcome<RunFields> | undefined> {
  const { call, session, job } = scope;
  if (requirements.length === 0) return undefined;
  const log = newOutput();
  const done = await installFor(scope, { requirements, constraints, upgrade: false, dryRun: false }, log);
  if (done.status !== 'ok') return { ...done, log: log[0].read(0, 4000).text };
  for (const { kind, text } of requirements) if (kind !== 'path') packagesOf(session).satisfiedIn(sandbox).add(text);
  if (done.installed.length > 0 && !call.caller.direct) {
    job.notices.push(`Installed first: ${done.installed.map(({ name, version }) => `${name} ${version}`).join(', ')}.`);
  }
  return undefined;
}
