import type { Fields } from '../test/support/agent.ts';
import { type Env, Installation, NO_POOL } from '../test/support/installation.ts';

/** As a server has it when nothing is set. */
export const DEFAULT_POOL: Env = { PYMCP_POOL_SIZE: '' };

/** Long enough for that pool to fill and preload. */
export const SETTLE_MS = 6000;

/** With no pool at work beside what is measured, unless `env` asks for one. That one does the work that users' does. */
export function benchInstallation(env: Env = {}, policy?: Fields): Installation {
  return new Installation({ ...NO_POOL, PYMCP_PRELOAD: '', ...env }, policy);
}
