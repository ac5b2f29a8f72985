import { z } from 'zod';
import { PymcpError } from '../base/errors.ts';
import type { ReplyTo } from '../sandbox/messages.ts';
import { defineTool } from './define.ts';
import { changes, gated, inSession } from './fields.ts';
import { describeChanges, listed } from './previews.ts';

const version = z.string().optional();

export const undo = defineTool({
  name: 'undo',
  title: 'Undo changes to files and packages',
  description:
    'Puts files and packages back as they were before the last call that changed them, or before any checkpoint of inspect_session. ' +
    'It does not rewind variables. It needs `confirm`, and a second undo reverses the first. If a job is running, wait for it or cancel it.',
  effect: 'destroys',
  idempotent: false,
  input: {
    checkpoint: z.int().min(1).optional().describe('Its number. Default: the last change.'),
    ...inSession,
    ...gated,
  },
  output: {
    changes,
    checkpoint: z.int().min(1).describe('The number of the one that was restored.'),
    packages: z.array(z.object({ name: z.string(), from: version, to: version })),
  },
  async run({ checkpoint }, call) {
    const session = await call.session();
    const sandbox = await session.sandbox();
    const [running] = session.jobs;
    if (running)
      throw new PymcpError(
        'session_busy',
        `Undo is refused while ${running.id ? `the job ${running.id}` : 'another call'} runs in the session.`,
      );
    const plan = await sandbox.call('undo', { checkpoint, preview: true });
    const preview = describePlan(plan);
    if (call.gateDestruction(preview)) return { ...fieldsOf(plan), preview };
    const done = await sandbox
      .call('undo', { checkpoint: plan.checkpoint, preview: false })
      .finally(() => session.satisfied.clear());
    call.notices.push(...done.notices, 'Variables were not rewound.');
    return fieldsOf(done);
  },
});

function fieldsOf({ changes, checkpoint, packages }: ReplyTo<'undo'>) {
  return {
    changes,
    checkpoint,
    packages: packages.map(([name, from, to]) => ({ name, from: from ?? undefined, to: to ?? undefined })),
  };
}

function describePlan(plan: ReplyTo<'undo'>): string {
  const packages = plan.packages.map(([name, from, to]) => `${name} from ${from ?? 'none'} to ${to ?? 'none'}`);
  const steps = [...describeChanges(plan.changes), ...(packages.length > 0 ? [`change ${listed(packages)}`] : [])];
  return [
    `Would go back to before checkpoint ${plan.checkpoint} (${plan.label}): ${steps.join('; ') || 'nothing differs'}.`,
    ...plan.notices,
  ].join(' ');
}
