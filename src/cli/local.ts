import type { Settings } from '../policy/settings.ts';
import { Runtime } from '../core/core.ts';

export function createRuntime(settings: Settings): Runtime {
  return new Runtime(settings, async (runtime) => (await import('../server/http/api.ts')).controlListener(runtime));
}

/** A server of this process's own for one command: no pool, and no remarks on stderr. */
export async function withRuntime<T>(settings: Settings, use: (runtime: Runtime) => Promise<T>): Promise<T> {
  const logLevel = settings.env.PYMCP_LOG_LEVEL ? settings.logLevel : 'error';
  const runtime = createRuntime({ ...settings, logLevel, sessions: { ...settings.sessions, pool_size: 0 } });
  try {
    return await use(runtime);
  } finally {
    await runtime.close();
  }
}
