import { accessSync, constants } from 'node:fs';
import { asPymcpError, hasCode } from '../../base/errors.ts';
import { formatBytes, MB } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import { DEFAULT_ENVIRONMENT, environmentsOf } from '../../policy/environments.ts';
import { type Profile } from '../../policy/profile.ts';
import type { Settings } from '../../policy/settings.ts';
import type { Backend, BackendFacts } from '../../sandbox/backend.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Call } from '../call.ts';
import { Job } from '../jobs/job.ts';
import { supervise } from '../jobs/supervise.ts';
import { ok, type Outcome } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { probe } from './probe.ts';

/** One that is `ok` and has a `next_step` is a warning. */
export interface Check {
  name: string;
  ok: boolean;
  detail: string;
  next_step?: string;
}

export type Health = {
  healthy: boolean;
  isolation: { runtime?: string; version?: string; seccomp: boolean };
  checks: Check[];
};

const CHAIN = ['engine', 'image', 'isolation', 'python', 'packages', 'disk', 'memory', 'variables'];
const PREINSTALLED = ['numpy', 'pandas', 'matplotlib', 'openpyxl', 'pyarrow', 'uv', 'ruff', 'radon'];
const OLD_RUNSC_DAYS = 180;

export async function healthCheck(
  call: Call,
  _: object,
  services: Uses<'settings' | 'sessions' | 'starter'>,
): Promise<Outcome<Health>> {
  return ok(await checkHealth(services, call.caller.profile));
}

/** Follows the chain from the engine to running code, until a step fails. */
export async function checkHealth(
  services: Uses<'settings' | 'sessions' | 'starter'>,
  profile: Profile,
): Promise<Health> {
  const checks: Check[] = [];
  let facts: BackendFacts | undefined;
  try {
    const { backend } = await services.starter();
    facts = await backend.describe();
    checks.push(upToDate('engine', facts.engine, facts.engineOutdated ? ['Its container'] : []));
    checks.push(upToDate('image', services.settings.image, await outdatedImages(backend, services.settings)));
    const known = facts;
    await probe(services, profile, DEFAULT_ENVIRONMENT, async (sandbox) => {
      checks.push(isolation(known));
      checks.push(await checkPython(sandbox));
      checks.push(await packages(sandbox, services.settings.image));
      checks.push(await disk(sandbox, profile), memory(known, profile), variables(sandbox, services.settings, profile));
    });
  } catch (error) {
    const { message, nextStep } = asPymcpError(error);
    // A cluster finds that out only when it starts a pod.
    if (hasCode(error, 'image_missing')) checks.splice(1);
    const [broken = '', ...rest] = CHAIN.slice(checks.length);
    checks.push({ name: broken, ok: false, detail: message, next_step: nextStep });
    checks.push(
      ...rest.map((name) => ({ name, ok: false, detail: 'Not checked.', next_step: `Fix the ${broken} first.` })),
    );
  }
  checks.push(configuration(services.settings, profile));
  if (profile.shares.length > 0) checks.push(await shares(profile, services.settings));
  const seccomp = checks.some(({ name, ok }) => name === 'isolation' && ok);
  return {
    healthy: checks.every(({ ok }) => ok),
    isolation: { runtime: facts?.runtime, version: facts && (facts.runtimeVersion ?? 'unknown'), seccomp },
    checks,
  };
}

/** Throws if the default image is missing. Of the others, list_environments tells that. */
async function outdatedImages(backend: Backend, settings: Settings): Promise<string[]> {
  const images = new Set([...environmentsOf(settings).values()].map(({ image }) => image));
  const outdated = [];
  for (const image of images) {
    const facts = backend.describe(image);
    if ((await (image === settings.image ? facts : facts.catch(ignore)))?.imageOutdated) outdated.push(image);
  }
  return outdated;
}

function upToDate(name: string, detail: string, outdated: string[]): Check {
  if (outdated.length === 0) return { name, ok: true, detail };
  return {
    name,
    ok: true,
    detail: `${detail}. ${outdated.join(', ')} is out of date: another release of pymcp built it.`,
    next_step: 'Run `pymcp setup` on the host, which builds it anew. Sessions keep their files.',
  };
}

function isolation({ runtimeVersion }: BackendFacts): Check {
  const detail = `gVisor ${runtimeVersion ?? 'of unknown version'}; seccomp binds; no network device.`;
  const [, year, month, day] = /(20\d\d)(\d\d)(\d\d)/.exec(runtimeVersion ?? '') ?? [];
  const days = Math.floor((Date.now() - Date.parse(`${year}-${month}-${day}`)) / 86_400_000);
  if (!(days > OLD_RUNSC_DAYS)) return { name: 'isolation', ok: true, detail };
  return {
    name: 'isolation',
    ok: true,
    detail: `${detail} This runsc is ${days} days old.`,
    next_step: 'Update it, for its security fixes: `pymcp setup --runsc latest`.',
  };
}

export async function checkPython(sandbox: Sandbox): Promise<Check> {
  const job = new Job('python', '', '');
  const { ran } = await supervise(
    sandbox,
    job,
    'run',
    { kind: 'inline', label: 'health_check', hold: [], code: '6 * 7', last: true },
    { timeoutMs: 30_000 },
  ).reply;
  if (ran?.report.result === '42')
    return { name: 'python', ok: true, detail: `CPython ${sandbox.hello.python} runs code.` };
  const said = job.output[1].read(0, 1000).text;
  return {
    name: 'python',
    ok: false,
    detail: `A trivial program failed: ${said}`,
    next_step: 'Use an image with a complete CPython 3.10 or later.',
  };
}

async function packages(sandbox: Sandbox, image: string): Promise<Check> {
  const present = new Set((await sandbox.request('packages', {})).packages.map(({ name }) => name));
  const missing = PREINSTALLED.filter((name) => !present.has(name));
  const detail = `${present.size} preinstalled${missing.length > 0 ? `, without ${missing.join(', ')}` : ''}.`;
  const ok = missing.length === 0 || !image.startsWith('pymcp-python:');
  return { name: 'packages', ok, detail, next_step: ok ? undefined : 'Remove the image, and run `pymcp setup`.' };
}

async function disk(sandbox: Sandbox, { limits }: Profile): Promise<Check> {
  const free = (await sandbox.request('usage', {})).host_free_bytes;
  const detail = `${formatBytes(free)} free; sessions cannot write below ${limits.host_floor_mb} MB.`;
  const tight = free < (limits.host_floor_mb + limits.disk_mb) * MB;
  return {
    name: 'disk',
    ok: free > limits.host_floor_mb * MB,
    detail,
    next_step: tight ? "Free space on the engine's disk, or delete sessions." : undefined,
  };
}

function memory({ memoryBytes }: BackendFacts, { limits }: Profile): Check {
  const detail = `A session may use ${limits.memory_mb} MB${memoryBytes ? `, of the engine's ${formatBytes(memoryBytes)}` : ''}.`;
  return {
    name: 'memory',
    ok: true,
    detail,
    next_step:
      memoryBytes && memoryBytes < limits.memory_mb * MB
        ? 'Lower PYMCP_MEMORY_MB, or the host will run out of memory before a session reaches it.'
        : undefined,
  };
}

function variables({ hello }: Sandbox, { sessions }: Settings, { limits }: Profile): Check {
  const name = 'variables';
  if (hello.saves_variables)
    return { name, ok: true, detail: `Up to ${limits.variables_mb} MB are saved on each session's volume.` };
  if (!sessions.keep_variables)
    return { name, ok: true, detail: 'They are not saved, as `sessions.keep_variables` is off.' };
  return {
    name,
    ok: true,
    detail: 'They are not saved, as the image has no cloudpickle.',
    next_step: 'Run `pymcp setup` for the default image, or add cloudpickle to your own.',
  };
}

async function shares(profile: Profile, { hide_secrets, privatePaths }: Settings): Promise<Check> {
  const check = { name: 'shares', ok: true };
  if (hide_secrets) return { ...check, detail: 'What looks like a credential is hidden.' };
  const { describeExposed } = await import('../../shares/exposure.ts');
  const exposed = await describeExposed(
    profile.shares.map(({ hostPath }) => hostPath),
    privatePaths,
  );
  if (!exposed) return { ...check, detail: 'Nothing in them looks like a credential that code can read.' };
  return { ...check, detail: exposed, next_step: 'Leave out `--no-hide-secrets`, or `hide_secrets: false`.' };
}

function configuration(settings: Settings, { operator }: Profile): Check {
  const { problem, needsRestart = [] } = settings.source;
  if (problem !== undefined)
    return {
      name: 'configuration',
      ok: false,
      detail: `The policy file cannot be used, so the earlier policy stays in force.${operator ? ` ${problem}` : ''}`,
      next_step: operator ? 'Correct the file.' : "Ask the operator to correct it. The server's log has the cause.",
    };
  try {
    accessSync(settings.stateDir, constants.W_OK);
  } catch {
    return {
      name: 'configuration',
      ok: false,
      detail: 'The state folder cannot be written.',
      next_step: 'Set PYMCP_STATE_DIR to one that can.',
    };
  }
  return {
    name: 'configuration',
    ok: true,
    detail: `Preset ${settings.preset}; shell ${settings.system_access ? 'on' : 'off'}; ${settings.sessions.max} live sandboxes at most.`,
    next_step: needsRestart.length > 0 ? `Restart the server for the change to ${needsRestart.join(', ')}.` : undefined,
  };
}
