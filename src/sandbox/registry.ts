import { z } from 'zod';
import { attempt, PymcpError } from '../base/errors.ts';
import { sha256 } from '../base/text.ts';

const FORMAT = 1;

const jobSchema = z.object({
  job_id: z.string(),
  /** Of its call, in the session's record. */
  ref: z.string(),
  kind: z.string(),
  status: z.string(),
  summary: z.string(),
  started: z.string(),
  duration_ms: z.number(),
});

/** `host` has the port too. */
const openedHostSchema = z.object({ host: z.string(), expires: z.number().min(0).max(8e15) });

const recordSchema = z.object({
  owner: z.string(),
  name: z.string(),
  environment: z.string(),
  volume: z.string().regex(/^[\w.-]+$/),
  created: z.number(),
  last_used: z.number().min(0).max(8e15),
  retention_days: z.number().positive().max(1e6).optional(),
  /** A line about its latest work. */
  summary: z.string().max(2000).optional().catch(undefined),
  /** The latest that have outlasted their calls, so that one can be found without starting a sandbox. */
  jobs: z.array(jobSchema).optional().catch(undefined),
  opened_hosts: z.array(openedHostSchema).optional().catch(undefined),
});

export type IndexedJob = z.output<typeof jobSchema>;
export type OpenedHost = z.output<typeof openedHostSchema>;
export type SessionRecord = z.output<typeof recordSchema>;

/** The index of sessions, and of who holds them. It can be rebuilt from the volumes. */
export interface Registry {
  read(key: string): SessionRecord | undefined;
  all(): SessionRecord[];
  write(record: SessionRecord): Promise<void>;
  remove(key: string): Promise<void>;
  /** A spare volume is no session's, so nobody need wait while a sweep looks into it. The mark proves nothing more. */
  markSpare(volume: string): void;
  unmarkSpare(volume: string): void;
  spares(): Set<string>;
  isAlive(server: string): Promise<boolean>;
  /** The other living server that holds the key, if any. */
  holderOf(key: string): Promise<string | undefined>;
  lease(key: string): Promise<boolean>;
  release(key: string): void;
}

export function sessionKey(owner: string, name: string): string {
  return sha256(`${owner}\n${name}`).slice(0, 32);
}

export function formatRecord(record: SessionRecord): string {
  return JSON.stringify({ format: FORMAT, ...record });
}

/** A record that cannot be read counts as absent. One of a later release is an error. */
export function parseRecord(text: string, key: string): SessionRecord | undefined {
  const stored = attempt(() => JSON.parse(text) as { format?: unknown } | null);
  if (typeof stored?.format === 'number' && stored.format > FORMAT) {
    throw new PymcpError(
      'unknown_format',
      `A session record has format ${stored.format}; this release reads ${FORMAT}.`,
    );
  }
  const record = recordSchema.safeParse(stored).data;
  return record && sessionKey(record.owner, record.name) === key ? record : undefined;
}
