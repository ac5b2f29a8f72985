import type { Fields } from '../test/support/agent.ts';
import { type Env, Installation, NO_POOL } from '../test/support/installation.ts';

/** With no pool at work beside what is measured, unless `env` asks for one. That one does the work that users' does. */
export function benchInstallation(env: Env = {}, policy?: Fields): Installation {
  return new Installation({ ...NO_POOL, PYMCP_PRELOAD: '', ...env }, policy);
}
