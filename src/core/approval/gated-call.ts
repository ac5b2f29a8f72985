import type { Session } from '../../sessions/session.ts';
import type { CallRecord } from '../../telemetry/events.ts';
import type { Caller } from '../caller.ts';
import type { Asking } from './approvals.ts';

/** What the gate needs of the call that it belongs to. */
export interface GatedCall extends Pick<Asking, 'job' | 'step' | 'tryOut'> {
  id: string;
  caller: Caller;
  record: CallRecord;
  signal: AbortSignal;
  details: Record<string, unknown>;
  code?: string;
  opened?: Session;
}
