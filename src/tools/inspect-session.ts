import { z } from 'zod';
import { MB } from '../base/text.ts';
import { WORKSPACE } from '../fs-guard/path.ts';
import type { Call } from '../core/call.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { defineTool } from './define.ts';
import { changes, count, inSession, megabytes, time } from './fields.ts';

const CHECKPOINTS = 100;
const amounts = z.object({ memory_mb: megabytes, disk_mb: megabytes, history_mb: megabytes, processes: count });
const checkpoint = z.object({
  checkpoint: z.int().min(1).describe('For undo: the state before this call.'),
  time,
  call: z.string(),
  counts: changes.shape.counts,
});

export const inspectSession = defineTool({
  name: 'inspect_session',
  title: 'Inspect a session',
  description:
    "Gives a session's shared folders and its use of its limits, and on request its variables, packages and undo checkpoints. " +
    'Call it to get your bearings. It runs none of your code and changes nothing. If it fails, call health_check.',
  effect: 'reads',
  idempotent: true,
  input: {
    include: z
      .array(z.enum(['variables', 'packages', 'checkpoints']))
      .optional()
      .describe('The lists to add.'),
    ...inSession,
  },
  output: {
    environment: z.string(),
    python_version: z.string(),
    working_directory: z.string(),
    shares: z.array(z.string()),
    usage: amounts,
    limits: amounts.extend({ cpus: z.number().min(0).describe('In cores.') }),
    variables: z.array(z.object({ name: z.string(), type: z.string(), summary: z.string() })),
    packages: z.array(z.object({ name: z.string(), version: z.string(), in_image: z.boolean() })),
    checkpoints: z.array(checkpoint).describe('Newest first.'),
  },
  async run({ include = [] }, call) {
    const session = await call.session();
    const sandbox = await session.sandbox();
    const [usage, state] = await Promise.all([sandbox.call('usage', {}), sandbox.call('variables', {})]);
    const { memory_mb, disk_mb, history_mb, processes, cpus } = session.profile.limits;
    const mb = (bytes: number): number => Math.round((bytes / MB) * 10) / 10;
    if (include.includes('variables') && !state.variables)
      call.notices.push('The interpreter is busy, so its variables cannot be listed.');
    else if (include.includes('variables') && state.count !== state.variables?.length)
      call.notices.push(`These are the first of ${state.count} variables.`);
    return {
      environment: session.environment,
      python_version: sandbox.hello.python,
      working_directory: state.cwd ?? WORKSPACE,
      shares: [...session.profile.roots.shares],
      usage: {
        memory_mb: mb(usage.memory_bytes),
        disk_mb: mb(usage.disk_bytes),
        history_mb: mb(usage.history_bytes),
        processes: usage.processes,
      },
      limits: { memory_mb, disk_mb, history_mb, processes, cpus },
      variables: include.includes('variables') ? state.variables : undefined,
      packages: include.includes('packages') ? (await sandbox.call('packages', {})).packages : undefined,
      checkpoints: include.includes('checkpoints') ? await checkpointsOf(call, sandbox) : undefined,
    };
  },
});

async function checkpointsOf(call: Call, sandbox: Sandbox): Promise<z.input<typeof checkpoint>[]> {
  const { checkpoints, total } = await sandbox.call('checkpoints', { limit: CHECKPOINTS });
  if (total > checkpoints.length)
    call.notices.push(
      `These are the latest ${checkpoints.length} of ${total} checkpoints. Earlier ones have the numbers before.`,
    );
  return checkpoints.map(({ id, time: seconds, label, counts }) => ({
    checkpoint: id,
    time: new Date(seconds * 1000).toISOString(),
    call: label,
    counts,
  }));
}
