import { z } from 'zod';
import { percentiles, RECENT_EXECUTIONS } from '../telemetry/metrics.ts';
import { defineTool } from './define.ts';
import { count, megabytes, milliseconds, time } from './fields.ts';
import { nextCursor, paged, pageKey, pageOf } from './paging.ts';

const spread = (unit: z.ZodNumber) =>
  z.object({ p50: unit, p95: unit, p99: unit, max: unit }).describe(`Of the latest ${RECENT_EXECUTIONS} executions.`);
const counts = z.record(z.string(), count);
const execution = z.object({
  time,
  tool: z.string(),
  session: z.string().optional(),
  status: z.string(),
  duration_ms: milliseconds,
  peak_memory_mb: megabytes.optional(),
});

export const getMetrics = defineTool({
  name: 'get_metrics',
  title: 'Get metrics',
  description:
    'Gives counts, rates, and time and memory percentiles of your own calls since the server started, and your latest executions. ' +
    'Call it to see what has been slow or failing. It changes nothing, and works without an engine.',
  effect: 'reads',
  idempotent: true,
  input: paged(20),
  output: {
    uptime_secs: z.int().min(0).describe('In seconds.'),
    calls: counts.describe('By tool.'),
    executions: count,
    executions_by_status: counts,
    success_rate: z.number().min(0).max(1).describe('The share of executions that were `ok`.'),
    executions_per_minute: count.describe('In the last minute.'),
    duration_ms: spread(milliseconds),
    peak_memory_mb: spread(megabytes),
    recent: z.array(execution).describe('Newest first.'),
    ...nextCursor,
  },
  async run(args, { runtime: { metrics }, caller }) {
    const { callsByTool, executions, executionsByStatus, recent } = metrics.of(caller.profile.principal);
    const { items, next_cursor } = pageOf(recent, ({ number }) => pageKey(number), args);
    return {
      uptime_secs: Math.floor((Date.now() - metrics.started) / 1000),
      calls: Object.fromEntries(callsByTool),
      executions,
      executions_by_status: Object.fromEntries(executionsByStatus),
      success_rate: executions > 0 ? (executionsByStatus.get('ok') ?? 0) / executions : undefined,
      executions_per_minute: recent.filter((each) => each.time > Date.now() - 60_000).length,
      duration_ms: percentiles(recent.map((each) => each.duration_ms)),
      peak_memory_mb: percentiles(recent.flatMap((each) => each.peak_memory_mb ?? [])),
      recent: items.map(({ number: _, ...each }) => ({ ...each, time: new Date(each.time).toISOString() })),
      next_cursor,
    };
  },
});
