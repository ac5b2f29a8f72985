import { PymcpError } from '../../base/errors.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { Proposal } from '../approval/gate.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import { interpreterOf } from '../execution/interpreter.ts';
import type { Job } from '../jobs/job.ts';
import { queueOf } from '../jobs/queue.ts';
import { destruction } from '../previews.ts';

/** Whether approved work is running, which would load a file that is written now before the person has seen it. */
function writesUnseen({ gate, dryRun, opened, step }: Call, own?: Job): boolean {
  if (!gate.asksPerson || dryRun || !opened) return false;
  // What it waits for will have ended by its turn.
  if (step?.waitingFor.length) return false;
  return (
    queueOf(opened).running.some((job) => job !== own) ||
    (opened.live !== undefined && interpreterOf(opened).lingeringIn === opened.live)
  );
}

/** Lets the question about a later call show what this one does to a path, before it has. `words` begin with a verb. */
export function announceWrite({ step }: Call, path: GuardedPath, words: string, text = (): string => ''): void {
  if (step)
    step.write = {
      path: shownPath(path),
      part: { title: words, text: `${JSON.stringify(shownPath(path))}\n${text()}`.trimEnd() },
    };
}

/** For a write that needs no confirmation otherwise. Send it as soon as the gate has passed it. */
export function proposeWrite(call: Call, path: GuardedPath, parts: () => Part[]): Proposal {
  const isUnseen = writesUnseen(call);
  const preview = `Would write ${shownPath(path)}${isUnseen ? ' while code is running, which could load it' : ''}.`;
  return { act: destruction(call, isUnseen), preview, parts };
}

/** For files that are too many to put to the person first. */
export function refuseUnseenWrites(call: Call, own?: Job): void {
  if (writesUnseen(call, own))
    throw new PymcpError(
      'session_busy',
      'Code is running, which could load these files before a person has seen them.',
      'Wait for the job, or end its threads and processes with reset_session.',
    );
}
