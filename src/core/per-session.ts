import type { Session } from '../sessions/session.ts';

/** State that one part of the core keeps for each session, for as long as this server has it. */
export function perSession<T>(create: (session: Session) => T): (session: Session) => T {
  const states = new WeakMap<Session, T>();
  return (session) => {
    const state = states.get(session) ?? create(session);
    states.set(session, state);
    return state;
  };
}
