import type { Core } from '../core/core.ts';
import type { Settings } from '../policy/settings.ts';
import { createCore } from '../server/create-core.ts';

/** A server of this process's own for one command: no pool, and no remarks on stderr. */
export async function withCore<T>(settings: Settings, use: (core: Core) => Promise<T>): Promise<T> {
  const logLevel = settings.env.PYMCP_LOG_LEVEL ? settings.logLevel : 'error';
  const core = createCore({ ...settings, logLevel, sessions: { ...settings.sessions, pool_size: 0 } });
  try {
    return await use(core);
  } finally {
    await core.close();
  }
}
