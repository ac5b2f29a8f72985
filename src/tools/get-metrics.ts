import { z } from 'zod';
import { getMetrics } from '../core/diagnostics/get-metrics.ts';
import { RECENT_EXECUTIONS } from '../telemetry/metrics.ts';
import { defineTool } from './define.ts';
import { count, megabytes, milliseconds, time } from './fields.ts';
import { nextCursor, paged } from './paging.ts';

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

export const getMetricsTool = defineTool({
  name: 'get_metrics',
  title: 'Get metrics',
  description:
    'Gives counts, times and memory of your calls since the server started. ' +
    'Call it to see what has been slow or failing. It changes nothing.',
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
  operation: getMetrics,
});
