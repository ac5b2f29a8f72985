import type { IncomingMessage } from 'node:http';
import type { Person } from '../../core/approval/approvals.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Peer } from '../../telemetry/events.ts';

/** Who is at the console. The server that checked their cookie tells the others, over their control sockets. */
export interface Visitor extends Person, Pick<Profile, 'groups' | 'operator' | 'auditor'> {
  peer?: Peer;
}

const HEADER = 'pymcp-visitor';

export function visitorOf(
  { principal, groups, operator, approver, auditor }: Profile,
  more: { name?: string; byToken?: boolean } = {},
): Visitor {
  return { principal, groups, operator, approver, auditor, name: more.name, byToken: more.byToken ?? false };
}

export function headerFor(visitor: Visitor): Record<string, string> {
  return { [HEADER]: Buffer.from(JSON.stringify(visitor)).toString('base64') };
}

/** Only for a control socket, whose folder admits nobody but the operator. */
export function visitorIn({ headers }: IncomingMessage): Visitor {
  return JSON.parse(Buffer.from(String(headers[HEADER]), 'base64').toString()) as Visitor;
}
