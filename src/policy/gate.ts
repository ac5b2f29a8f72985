import type { Settings } from './settings.ts';

/** What a call is about to do, as far as confirmation is concerned. */
export interface Act {
  /** A `tool` is another MCP server's. To `stop` a session never waits for a person, and `access` to a host always does. */
  kind: 'execution' | 'install' | 'files' | 'tool' | 'stop' | 'access';
  destructive: boolean;
  dryRun: boolean;
}

/** What must stand behind an act: nothing, the caller's `confirm: true`, or the person's own answer. */
export type Confirmation = 'nothing' | 'confirm' | 'person';

export function confirmationFor(mode: Settings['confirmation'], act: Act): Confirmation {
  if (act.kind === 'access' || (mode === 'ask' && act.kind === 'execution')) return 'person';
  if (act.dryRun || !act.destructive) return 'nothing';
  if (mode === 'ask' && act.kind !== 'stop') return 'person';
  return mode === 'files' && (act.kind === 'execution' || act.kind === 'install') ? 'nothing' : 'confirm';
}
