import { MB } from '../../base/text.ts';
import { WORKSPACE } from '../../fs-guard/path.ts';
import type { Changes, ReplyTo } from '../../sandbox/messages.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import { type AllowedHost, stillOpen } from '../../sessions/directory.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';

type Amounts = Record<'memory_mb' | 'disk_mb' | 'history_mb' | 'processes', number>;

export interface Checkpoint {
  checkpoint: number;
  time: string;
  call: string;
  counts: Changes['counts'];
}

export interface ExecutionRecord {
  time: string;
  kind: string;
  code: string;
  status: string;
  checkpoint?: number;
  undone: boolean;
}

export interface SessionDetails {
  environment: string;
  python_version: string;
  working_directory: string;
  shares: string[];
  allowed_hosts: AllowedHost[];
  usage: Amounts;
  limits: Amounts & { cpus: number };
  variables?: ReplyTo<'variables'>['variables'];
  packages?: ReplyTo<'packages'>['packages'];
  checkpoints?: Checkpoint[];
  executions?: ExecutionRecord[];
}

const CHECKPOINTS = 100;

export async function inspectSession(
  call: Call,
  { include = [] }: { include?: ('variables' | 'packages' | 'checkpoints' | 'executions')[] },
): Promise<Outcome<SessionDetails>> {
  const session = await call.session();
  const sandbox = await session.sandbox();
  const [usage, state] = await Promise.all([sandbox.request('usage', {}), sandbox.request('variables', {})]);
  const { memory_mb, disk_mb, history_mb, processes, cpus } = session.profile.limits;
  const mb = (bytes: number): number => Math.round((bytes / MB) * 10) / 10;
  if (include.includes('variables') && !state.variables)
    call.notices.push('The interpreter is busy, so its variables cannot be listed.');
  else if (include.includes('variables') && state.count !== state.variables?.length)
    call.notices.push(`These are the first of ${state.count} variables.`);
  return ok({
    environment: session.environment,
    python_version: sandbox.hello.python,
    working_directory: state.cwd ?? WORKSPACE,
    shares: [...session.profile.roots.shares],
    allowed_hosts: stillOpen(session.openedHosts),
    usage: {
      memory_mb: mb(usage.memory_bytes),
      disk_mb: mb(usage.disk_bytes),
      history_mb: mb(usage.history_bytes),
      processes: usage.processes,
    },
    limits: { memory_mb, disk_mb, history_mb, processes, cpus },
    variables: include.includes('variables') ? state.variables : undefined,
    packages: include.includes('packages') ? (await sandbox.request('packages', {})).packages : undefined,
    checkpoints: include.includes('checkpoints') ? await checkpointsOf(call, sandbox) : undefined,
    executions: include.includes('executions') ? await executionsOf(call, sandbox) : undefined,
  });
}

async function checkpointsOf(call: Call, sandbox: Sandbox): Promise<Checkpoint[]> {
  const { checkpoints, total } = await sandbox.request('checkpoints', { limit: CHECKPOINTS });
  if (total > checkpoints.length)
    call.notices.push(
      `These are the latest ${checkpoints.length} of ${total} checkpoints. Earlier ones have lower numbers.`,
    );
  return checkpoints.map(({ id, time: seconds, label, counts }) => ({
    checkpoint: id,
    time: new Date(seconds * 1000).toISOString(),
    call: label,
    counts,
  }));
}

async function executionsOf(call: Call, sandbox: Sandbox): Promise<ExecutionRecord[]> {
  const { executions, total } = await sandbox.request('executions', {});
  if (total > executions.length) call.notices.push(`These are the latest ${executions.length} of ${total} executions.`);
  return executions.map(({ time, checkpoint, ...rest }) => ({
    time: new Date(time * 1000).toISOString(),
    ...rest,
    checkpoint: checkpoint ?? undefined,
  }));
}
