import { PymcpError } from '../base/errors.ts';

export interface Inside {
  session: string;
  path: string;
}

export function inside(text: string): Inside | undefined {
  const [, session, path = ''] = /^([A-Za-z0-9][\w.-]{0,63}):(.*)$/s.exec(text) ?? [];
  return session && !(process.platform === 'win32' && session.length === 1) ? { session, path } : undefined;
}

export function requireInside(text: string): Inside {
  const found = inside(text);
  if (found) return found;
  throw new PymcpError('invalid_argument', `${text} is not SESSION:PATH.`, '`pymcp sessions` lists the names.');
}
