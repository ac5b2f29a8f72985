import { EventEmitter } from 'node:events';

/** Where a request came from. The second is only what a proxy, or the client itself, says. */
export interface Peer {
  address?: string;
  forwarded_for?: string;
}

/** Who made a call, and what it was about. */
export interface CallRecord extends Peer {
  principal: string;
  via: string;
  session: string | undefined;
  tool: string;
  [detail: string]: unknown;
}

/** What one run of code took. */
export interface ExecutionSample {
  tool: string;
  session: string | undefined;
  status: string;
  duration_ms: number;
  peak_memory_mb: number | undefined;
}

export interface EgressDecision {
  principal?: string;
  session?: string;
  /** Undefined where many targets are counted as one. */
  target: string | undefined;
  outcome: string;
  reason?: string;
  repeats?: number;
}

export interface SecretUse {
  secret: string;
  host: string;
  method: string;
  /** Without the query. */
  path: string;
}

/** Of a host that a person opens for a session. It has `ended` when that session was deleted. */
export interface AccessChange {
  principal: string;
  session: string | undefined;
  host: string;
  outcome: 'requested' | 'opened' | 'expired' | 'revoked' | 'ended';
  expires?: string;
  /** Who revoked it: a principal, or `policy`. */
  by?: string;
}

type Versions = { name: string; version: string }[];

interface EventMap {
  callEnded: [call: CallRecord, end: { status: string; error: string | undefined; ms: number }];
  /** Of work that went on after its call had answered. */
  jobEnded: [call: CallRecord, status: string];
  executionEnded: [principal: string, sample: ExecutionSample];
  /** In the console. `question` is its digest. */
  approvalAsked: [call: CallRecord, question: string];
  approvalRefused: [
    call: CallRecord,
    refusal: { outcome: string; question: string; approver?: string; reason?: string },
  ];
  /** To the console, or to the preview at `host`. */
  signedIn: [who: Peer & { principal: string; name?: string; by: string; session?: string; host?: string }];
  signedOut: [who: Peer & { principal: string }];
  install: [
    call: CallRecord,
    end: { outcome: string; asked?: string[]; installed?: Versions; removed?: Versions; error?: string },
  ];
  transfer: [call: CallRecord, end: { outcome: string; direction: 'in' | 'out'; bytes?: number; error?: string }];
  expired: [session: { principal: string; session: string; last_used: string; retention_days: number }];
  egress: [decision: EgressDecision];
  access: [change: AccessChange];
  /** The settings have changed by now. */
  policyReloaded: [reload: { changed: string[]; needs_restart?: string[] }];
  policyRefused: [reason: string];
  secretUsed: [use: SecretUse & Pick<EgressDecision, 'principal' | 'session' | 'outcome' | 'reason' | 'repeats'>];
  /** Of another MCP server's tool. */
  toolCalled: [call: CallRecord, end: { outcome: string; ms?: number; reason?: string }];
  /** One that is not to be `recorded` is counted in the `repeats` of a later one. */
  loginRefused: [
    attempt: Peer & { reason: string; principal?: string; repeats: number | undefined },
    recorded: boolean,
  ];
  /** New output, for the caller who waits for it. */
  progress: [caller: object, text: string];
}

/** What has happened. The audit log, the metrics and progress notifications subscribe. */
export class Events extends EventEmitter<EventMap> {
  constructor() {
    super();
    this.setMaxListeners(0);
  }
}
