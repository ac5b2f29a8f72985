import { z } from 'zod';
import { undo } from '../core/history/undo.ts';
import { defineTool } from './define.ts';
import { asJob, changes, flag, gated, inSession, variableNames, waitSecs } from './fields.ts';

const version = z.string().optional();

export const undoFields = {
  checkpoint: z.int().min(1).describe('The number of the one that was restored.'),
  packages: z.array(z.object({ name: z.string(), from: version, to: version })),
  variables: variableNames,
};

export const undoTool = defineTool({
  name: 'undo',
  title: 'Undo changes to files, packages and variables',
  description:
    'Puts files and packages back as they were before the last call that changed them, or before any checkpoint of inspect_session. ' +
    'With `variables` it rewinds those too, by default to before the last execution. ' +
    'It needs `confirm`. A second undo reverses the first. After `running`, call get_job.',
  effect: 'destroys',
  idempotent: false,
  input: {
    checkpoint: z.int().min(1).optional().describe('Default: the last change.'),
    variables: flag('Take variables back too.'),
    offset: z.int().min(0).max(1e7).optional().describe('For a cut preview.'),
    wait_secs: waitSecs('usually 45'),
    ...inSession,
    ...gated,
  },
  output: { changes, ...undoFields, ...asJob },
  operation: undo,
});
