import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import type { Proposal } from '../approval/gate.ts';
import type { Part } from '../approval/question.ts';
import type { Call } from '../call.ts';
import { interpreterOf } from '../execution/interpreter.ts';
import { runningIn } from '../jobs/session-jobs.ts';
import { destruction } from '../previews.ts';

/** Whether approved work is running, which would load a file that is written now before the person has seen it. */
export function writesUnseen({ gate, dryRun, opened }: Call): boolean {
  if (!gate.asksPerson || dryRun || !opened) return false;
  return (
    runningIn(opened).length > 0 || (opened.live !== undefined && interpreterOf(opened).lingeringIn === opened.live)
  );
}

/** For a write that needs no confirmation otherwise. Send it as soon as the gate has passed it. */
export function proposeWrite(call: Call, path: GuardedPath, parts: () => Part[]): Proposal {
  const preview = `Would write ${shownPath(path)} while code is running, which could load it.`;
  return { act: destruction(call, writesUnseen(call)), preview, parts };
}
