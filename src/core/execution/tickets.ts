import { weakMemo } from '../../base/weak-memo.ts';
import { randomName } from '../../base/files.ts';
import type { Session } from '../../sessions/session.ts';
import type { Call } from '../call.ts';

/** An execution, as its calls of other MCP servers know it. */
export interface Ticket {
  id: string;
  call: Call;
  /** Aborted when the execution has ended. */
  signal: AbortSignal;
  /** By server. */
  calls: Map<string, number>;
}

export const ticketsOf = weakMemo((_: Session) => new Map<string, Ticket>());

/** It is good until it is disposed of. */
export function issueTicket(call: Call, session: Session): Ticket & Disposable {
  const ended = new AbortController();
  const ticket = { id: randomName(16), call, signal: ended.signal, calls: new Map<string, number>() };
  ticketsOf(session).set(ticket.id, ticket);
  return { ...ticket, [Symbol.dispose]: () => (ticketsOf(session).delete(ticket.id), ended.abort()) };
}
