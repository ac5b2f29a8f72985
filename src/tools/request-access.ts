import { z } from 'zod';
import { requestAccess } from '../core/network/request-access.ts';
import { defineTool } from './define.ts';
import { inSession, time } from './fields.ts';

export const requestAccessTool = defineTool({
  name: 'request_access',
  title: 'Ask for a host',
  description:
    'Asks a person to let this session reach a host for a limited time. Call it when a notice says so. ' +
    'Variables stay. If the person declines, go on without the host.',
  effect: 'adds',
  idempotent: false,
  openWorld: true,
  asksPerson: true,
  offered: (_, { mayRequest }) => mayRequest.length > 0,
  input: {
    host: z.string().max(300).describe('As in the notice, with its port.'),
    reason: z.string().trim().min(1).max(1000).describe('For the person: what it is for, and what will be sent.'),
    ...inSession,
  },
  output: { host: z.string().describe('With its port.'), expires: time },
  operation: requestAccess,
});
