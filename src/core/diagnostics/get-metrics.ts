import type { ExecutionSample } from '../../telemetry/events.ts';
import { type Percentiles, percentiles } from '../../telemetry/metrics.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { type Page, pageKey, pageOf } from '../paging.ts';
import type { Uses } from '../services.ts';

export interface MetricsFields {
  uptime_secs: number;
  calls: Record<string, number>;
  executions: number;
  executions_by_status: Record<string, number>;
  success_rate?: number;
  executions_per_minute: number;
  duration_ms?: Percentiles;
  peak_memory_mb?: Percentiles;
  recent: (ExecutionSample & { time: string })[];
  next_cursor?: string;
}

export async function getMetrics(
  { caller }: Call,
  args: Page,
  { metrics }: Uses<'metrics'>,
): Promise<Outcome<MetricsFields>> {
  const { callsByTool, executions, executionsByStatus, recent } = metrics.of(caller.profile.principal);
  const { items, next_cursor } = pageOf(recent, ({ number }) => pageKey(number), args);
  return ok({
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
  });
}
