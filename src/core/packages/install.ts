import { PymcpError } from '../../base/errors.ts';
import { MB, shorten } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { guardPath } from '../../fs-guard/path.ts';
import { Mirror } from '../../gateway/mirror.ts';
import type { PackageIndex } from '../../gateway/package-index.ts';
import type { Act } from '../../policy/gate.ts';
import { normalName, type PackageRules } from '../../policy/package-rules.ts';
import type { Distribution, ReplyTo } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { withMirror } from '../../sessions/connections.ts';
import type { Session } from '../../sessions/session.ts';
import type { Gate, Proposal } from '../approval/gate.ts';
import { USE_FULL } from '../execution/hints.ts';
import { interpreterOf } from '../execution/interpreter.ts';
import type { Job, Output } from '../jobs/job.ts';
import { queueOf } from '../jobs/queue.ts';
import { supervise } from '../jobs/supervise.ts';
import { Abandoned } from '../outcome.ts';
import { needsBuilding, type Requirement } from './requirement.ts';
import { packagesOf } from './session-packages.ts';

export interface InstallContext {
  session: Session;
  sandbox: Sandbox;
  job: Job;
  log: Output;
  index: PackageIndex;
  /** Where the image's pip would look. */
  imageDefault: () => Promise<string | undefined>;
  rules: PackageRules;
  gate: Gate;
  label: (text: string) => string;
  /** What a person is shown beside the plan. */
  parts: Proposal['parts'];
}

export interface InstallRequest {
  requirements: Requirement[];
  constraints: string[];
  /** Leaves out what the requirements depend on. */
  exact?: boolean;
  upgrade: boolean;
  dryRun: boolean;
}

export interface InstallPlan {
  installed: Distribution[];
  removed: Distribution[];
  /** What only a build could resolve. */
  unresolved: string[];
}

type Step = ReplyTo<'stage'> & { log: string };

const INSTALL_MS = 3600_000;
const MAX_SEPARATE_PLANS = 12;
const DESTRUCTIVE: Act = { kind: 'install', destructive: true, dryRun: false };
const NOTHING: InstallPlan = { installed: [], removed: [], unresolved: [] };

/** All or nothing. Wheels are tried first, so that no build code runs unless it must, and a plan is exact. */
export async function install(context: InstallContext, request: InstallRequest): Promise<InstallPlan> {
  const { session, sandbox, job, index, rules } = context;
  const maxFileBytes = session.profile.limits.disk_mb * MB;
  const mirror = new Mirror({
    index,
    rules,
    maxFileBytes,
    abi: sandbox.hello.abi,
    machine: sandbox.hello.machine,
    imageDefault: context.imageDefault,
  });
  const run = new Install(context, request, mirror);
  run.requireAllowed();
  if (request.upgrade) mirror.askAnew();
  try {
    if (job.cancelled) throw new Abandoned();
    if (request.requirements.length === 0) return NOTHING;
    return await (request.dryRun ? run.plan() : run.carryOut());
  } finally {
    mirror.close();
    job.notices.push(...mirror.notices);
    queueOf(session).release(job, 'packages');
  }
}

export function describeInstallPlan({ installed, removed, unresolved }: InstallPlan): string {
  const listed = (all: Distribution[]): string =>
    all.map(({ name, version }) => `${name} ${version}`.trim()).join(', ');
  const parts = [
    installed.length > 0 && `install ${listed(installed)}`,
    removed.length > 0 && `replace ${listed(removed)}`,
    unresolved.length > 0 && `run build code for ${unresolved.join(', ')}, and install whatever that needs`,
  ];
  return `Would ${parts.filter(Boolean).join('; ') || 'change nothing'}.`;
}

/** What an approval of an install allows. */
export function claimsOfInstall({ installed, removed, unresolved }: InstallPlan): string[] {
  return [
    ...installed.map(({ name, version }) => `install ${name} ${version}`),
    ...removed.map(({ name, version }) => `replace ${name} ${version}`),
    ...unresolved.map((text) => `build ${text}`),
  ];
}

class Install {
  readonly #context: InstallContext;
  readonly #request: InstallRequest;
  readonly #mirror: Mirror;
  readonly #label: string;
  #cleared = false;
  #staged = false;
  #covered: string[] = [];

  constructor(context: InstallContext, request: InstallRequest, mirror: Mirror) {
    this.#context = context;
    this.#request = request;
    this.#mirror = mirror;
    this.#label = context.label(`install ${shorten(request.requirements.map(({ text }) => text).join(' '), 80)}`);
  }

  requireAllowed(): void {
    const { requirements } = this.#request;
    this.#refuseDenied(requirements.flatMap((each) => (each.kind !== 'path' && each.name) || []));
    if (requirements.some(needsBuilding))
      this.#requireBuilds(requirements.filter(needsBuilding).map(({ text }) => text));
  }

  async plan(): Promise<InstallPlan> {
    const unresolved = this.#request.requirements.filter(needsBuilding);
    const rest = (): Requirement[] => this.#request.requirements.filter((each) => !unresolved.includes(each));
    let step = rest().length > 0 ? await this.#step('plan', rest(), false) : undefined;
    if (step && this.#wantsBuild(step)) {
      this.#requireBuilds([]);
      const alone = rest().length > 1 && rest().length <= MAX_SEPARATE_PLANS;
      for (const each of rest())
        if (!alone || this.#wantsBuild(await this.#step('plan', [each], false))) unresolved.push(each);
      step = rest().length > 0 ? await this.#step('plan', rest(), false) : undefined;
    }
    return { ...(step ? this.#plan(step) : NOTHING), unresolved: unresolved.map(({ text }) => text) };
  }

  async carryOut(): Promise<InstallPlan> {
    const { sandbox, session, job, gate } = this.#context;
    if (gate.isCleared(DESTRUCTIVE)) job.markUnderWay();
    // A person may be asked long before the install's turn, and is asked about the plan.
    else if (gate.asksPerson) await this.#clear(() => this.plan());
    // Nothing is downloaded only to be refused, unless the names give reason to expect that it will not be.
    else if (!this.#isTrusted) await this.#clear(() => this.plan());
    try {
      const plan = await this.#clear(() => this.#stage());
      if (plan.installed.length === 0) return plan;
      packagesOf(session).changed();
      interpreterOf(session).predatesInstall = true;
      job.notices.push(...(await sandbox.request('commit', { label: this.#label })).notices);
      this.#staged = false;
      return plan;
    } finally {
      await this.#discard();
    }
  }

  get #isTrusted(): boolean {
    return this.#request.requirements.every(
      (each) => each.kind === 'named' && this.#context.rules.isTrusted(each.name),
    );
  }

  /** An extra, an old version or a constraint can bring in what the package as it is does not need. */
  get #isPlain(): boolean {
    return (
      this.#request.constraints.length === 0 &&
      this.#request.requirements.every(({ text }) => /^[\w.-]+$/.test(text) || this.#context.rules.isListed(text))
    );
  }

  async #stage(): Promise<InstallPlan> {
    const { requirements } = this.#request;
    let step = requirements.some(needsBuilding) ? undefined : await this.#step('stage', requirements, false);
    if (!step || this.#wantsBuild(step)) {
      this.#requireBuilds([]);
      await this.#clear(async () => ({ ...NOTHING, unresolved: requirements.map(({ text }) => text) }));
      step = await this.#step('stage', requirements, true);
    }
    this.#staged = true;
    return this.#plan(step);
  }

  /** Another install may use the staging area once this one has let go of it. */
  async #discard(): Promise<void> {
    if (!this.#staged) return;
    this.#staged = false;
    await this.#context.sandbox.request('discard', {}).catch(ignore);
  }

  /** Finds a plan and puts it to the gate. Only the first destructive one needs confirming. */
  async #clear(find: () => Promise<InstallPlan>): Promise<InstallPlan> {
    const { gate, job, session } = this.#context;
    const { plan, act } = await gate.pass(
      async () => this.#propose(await find()),
      () => this.#discard().then(() => queueOf(session).release(job, 'packages')),
    );
    if (act.destructive) {
      this.#cleared = true;
      job.markUnderWay();
    }
    return plan;
  }

  #propose(plan: InstallPlan): Proposal & { plan: InstallPlan } {
    const { rules, parts } = this.#context;
    // To trust a package is to trust its build and what it depends on, also where that is another version than the image's.
    const vouched = this.#isTrusted && this.#isPlain;
    const strangers = vouched ? [] : plan.installed.map(({ name }) => name).filter((name) => !rules.isTrusted(name));
    const replaced = plan.removed.filter(
      ({ name }) => !vouched || this.#request.upgrade || !this.#covered.includes(name),
    );
    const direct = this.#request.requirements.filter(({ kind }) => kind !== 'named').map(({ text }) => text);
    const outside = plan.installed.length + plan.unresolved.length > 0 ? [...direct, ...strangers] : [];
    const destructive = !this.#cleared && outside.length + replaced.length + (vouched ? 0 : plan.unresolved.length) > 0;
    const untrusted = outside.length > 0 ? ` Not on the trusted list: ${outside.join(', ')}.` : '';
    const preview = describeInstallPlan(plan) + untrusted;
    return { plan, act: { ...DESTRUCTIVE, destructive }, preview, claims: claimsOfInstall(plan), parts };
  }

  async #step(op: 'plan' | 'stage', requirements: Requirement[], build: boolean): Promise<Step> {
    const { sandbox, session, job, log } = this.#context;
    await queueOf(session).hold(job, 'packages');
    const request = {
      label: this.#label,
      token: this.#mirror.token,
      requirements: requirements.flatMap((each) => (each.kind === 'path' ? [] : each.line)),
      paths: requirements.flatMap((each) => {
        return each.kind === 'path'
          ? { path: guardPath(each.path, session.profile.roots), extras: each.extras, editable: each.editable }
          : [];
      }),
      constraints: this.#request.constraints,
      upgrade: this.#request.upgrade ? requirements.flatMap((each) => (each.kind !== 'path' && each.name) || []) : [],
      exact: this.#request.exact ?? false,
      build,
    };
    const from = log[0].total;
    const step = await withMirror(
      sandbox,
      this.#mirror,
      () => supervise(sandbox, job, op, request, { timeoutMs: INSTALL_MS, output: log }).reply,
    );
    if (step.stopped === 'cancelled') throw new Abandoned();
    if (step.stopped === 'disk')
      throw new PymcpError('disk_limit', `The install does not fit, and nothing was changed. ${step.disk}`);
    if (step.stopped) throw new PymcpError('install_failed', `The install took more than ${INSTALL_MS / 1000} s.`);
    const { text } = log[0].read(from, 8000);
    const result = { ...step, log: text.replace(/\s+/g, ' ') };
    // The version that it lacks may have been published since its page was cached.
    const again = step.exit !== 0 && !build && !this.#wantsBuild(result) && this.#mirror.askAnew();
    return again ? this.#step(op, requirements, build) : result;
  }

  #wantsBuild({ exit, log }: Step): boolean {
    if (exit === 0 || this.#mirror.failures.size > 0) return false;
    // pip, and uv behind a mirror that hides sources, say only that they found no version.
    const missing = log.matchAll(/(?:No matching distribution found for|no versions? of) ([\w.-]+)/g);
    const hidden = [...missing].some(([, name = '']) => this.#mirror.withSources.has(normalName(name)));
    return (
      /no usable wheels|building from source is disabled|--no-build|building source distributions? .{0,80}disabled/i.test(
        log,
      ) ||
      (hidden && (log.includes('ERROR:') || !this.#context.rules.allowsSourceBuilds()))
    );
  }

  #plan(step: Step): InstallPlan {
    if (step.exit !== 0) throw this.#failure(step);
    this.#refuseDenied(step.installed.map(({ name }) => name));
    this.#covered = step.covered;
    const unknown = step.log.matchAll(/does not (?:have an extra named|provide the extra) [`']([\w.-]+)/g);
    for (const [, extra] of unknown)
      this.#mirror.notices.add(`There is no extra "${extra}", so nothing was installed for it.`);
    const plain = (all: Distribution[]): Distribution[] => all.toSorted((a, b) => (a.name < b.name ? -1 : 1));
    return { installed: plain(step.installed), removed: plain(step.removed), unresolved: [] };
  }

  #failure({ log }: Step): PymcpError {
    const { denied, failures } = this.#mirror;
    this.#refuseDenied([...denied]);
    if (failures.size > 0)
      return new PymcpError('index_unavailable', `The index failed for ${[...failures].slice(0, 3).join('; ')}.`);
    if (
      /(command|No such file or directory:?) '[\w/.-]*(gcc|cc|g\+\+|c\+\+|clang)'|Unknown compiler|can't find Rust compiler|Python\.h: No such/i.test(
        log,
      )
    ) {
      const hint = `${USE_FULL} Or choose a version that has a wheel.`;
      return new PymcpError(
        'install_failed',
        'A package must be compiled, and this image has no compiler. Nothing was changed.',
        hint,
      );
    }
    return new PymcpError(
      'install_failed',
      `The install failed: ${shorten(log.replace(/^.*?(?=×|error:)/i, '').trim(), 600)}`,
    );
  }

  #refuseDenied(names: string[]): void {
    const denied = names.filter((name) => !this.#context.rules.isAllowed(name));
    if (denied.length > 0)
      throw new PymcpError('package_denied', `The policy does not allow ${denied.join(', ')}. Nothing was changed.`);
  }

  #requireBuilds(what: string[]): void {
    if (this.#context.rules.allowsSourceBuilds()) return;
    const message = `${what.join(', ') || 'A package'} would have to be built from source, which the policy forbids.`;
    throw new PymcpError(
      'package_denied',
      message,
      'Choose a version that has a wheel, or ask the operator to set `packages.source_builds`.',
    );
  }
}
