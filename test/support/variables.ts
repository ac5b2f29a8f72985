import { expect } from 'vitest';
import type { Agent, Fields } from './agent.ts';

/** Returns when the variables are saved: the preview of a rewind waits for that, and changes nothing. */
export async function saved(agent: Agent): Promise<void> {
  await agent.call('undo', { variables: true, dry_run: true });
}

/** Ends the interpreter, as a segfault would. */
export async function crash(agent: Agent): Promise<Fields> {
  const result = await agent.python("__import__('ctypes').string_at(0)", { confirm: true });
  expect(result.state_lost).toBe(true);
  return result;
}

export const told = (result: Fields): string => (result.notices ?? []).join('\n');
