import { z } from 'zod';
import { PymcpError } from '../../base/errors.ts';
import { changes } from '../../sandbox/messages.ts';
import type { Session } from '../../sessions/session.ts';
import type { TimelineEntry } from './entry.ts';
import { storiesOf } from './stories.ts';

// A call as the session's record has it. A sandbox gives it back, so nothing in it is taken on trust.

const text = z.string().max(200_000);
const texts = z.array(z.string().max(1000)).max(200);

const story = z
  .object({
    time: z.number(),
    status: z.string().max(30),
    tool: z.string().max(100),
    via: z.string().max(20),
    ms: z.number(),
    dry_run: z.boolean(),
    path: z.string().max(1000),
    reached: z.object({ hosts: texts, tools: texts }),
    outputs: z.array(z.object({ path: z.string().max(1000) })).max(100),
    images: texts,
    pictures: z.int(),
    note: z.string().max(200),
  })
  .partial();

/** All that code wrote or printed. With `keep_variables: false` it is not kept. */
const output = z
  .object({
    code: text,
    stdout: text,
    stderr: text,
    result: text,
    problem: text,
    diffs: z.array(z.object({ path: text, diff: text })).max(20),
    /** Only a dry run's. The others follow from the history. */
    changes,
    /** Call.inputs, for the notebook. */
    inputs: z.string().max(1_000_000),
    /** A job's outcome and notices, as JSON. */
    outcome: z.string().max(1_000_000),
  })
  .partial();

const row = z.object({
  rowid: z.int(),
  ref: z.string().max(100),
  time: z.number(),
  status: z.string().max(30),
  label: z.string().max(1000).nullable(),
  code: text,
  story: story.catch({}),
  output: output.catch({}),
  changes: changes.nullable(),
  undoable: z.boolean(),
  undone: z.enum(['all', 'files']).nullable(),
});

export type StoredCall = z.output<typeof row>;
export type Story = Pick<StoredCall, 'ref' | 'story' | 'output'>;

/** Newest first. The caller has retained the session. */
export async function storedCalls(
  session: Session,
  which: { limit: number; before?: number; ref?: string },
): Promise<StoredCall[]> {
  const sandbox = await session.sandbox();
  storiesOf(session).send();
  const { body } = await sandbox.request('calls', which);
  const rows = z.array(row).max(which.limit).safeParse(JSON.parse(body.toString())).data;
  if (!rows) throw new PymcpError('history_damaged', "The calls in the session's record cannot be read.");
  return rows;
}

export function timelineEntryOf(stored: StoredCall): TimelineEntry {
  const { outcome: _outcome, inputs: _inputs, ...shown } = stored.output;
  const { pictures = 0, ...story } = stored.story;
  const [tool = '', ...rest] = (stored.label ?? '').split(': ');
  const isUnfinished = stored.story.status === 'running' || stored.story.status === 'waiting';
  return {
    id: stored.ref,
    time: stored.time * 1000,
    tool,
    via: '',
    path: stored.code || stored.story.tool ? undefined : rest.join(': '),
    code: stored.code || undefined,
    changes: stored.changes ?? undefined,
    problem: isUnfinished ? 'Its server or its sandbox ended before it did.' : undefined,
    note: pictures > (story.images?.length ?? 0) ? 'Its pictures were not kept.' : undefined,
    ...story,
    ...shown,
    status: isUnfinished && stored.status === 'waiting' ? 'cancelled' : stored.status,
    undoable: stored.undoable,
  };
}
