import { rmSync } from 'node:fs';
import { messageOf, PymcpError } from '../base/errors.ts';
import { once } from '../base/waiting.ts';
import { Core } from '../core/core.ts';
import type { Settings } from '../policy/settings.ts';
import type { Backend } from '../sandbox/backend.ts';
import { controlSocket, prepareSocketFolder } from '../sessions/control-socket.ts';

/** A core on the back end that the settings name, with its control socket. */
export function createCore(settings: Settings): Core {
  return new Core(settings, {
    openBackend,
    listen,
    serveLinks: async (...args) => (await import('./http/loopback.ts')).serveLinks(...args),
  });
}

async function openBackend({ settings, id }: Core): Promise<Backend> {
  if (settings.backend === 'kubernetes') {
    const { KubernetesBackend } = await import('../kubernetes/backend.ts');
    return new KubernetesBackend(settings, id);
  }
  if (settings.env.PYMCP_LAUNCHER) {
    const { LauncherBackend } = await import('../launcher/backend.ts');
    return new LauncherBackend(settings.env.PYMCP_LAUNCHER, id);
  }
  const { DockerBackend } = await import('../docker/backend.ts');
  return new DockerBackend(settings, id);
}

async function listen(core: Core): Promise<() => void> {
  const { createServer } = await import('node:http');
  const { stateDir } = core.settings;
  const path = controlSocket(stateDir, core.id);
  const listener = once(async () => (await import('./http/api.ts')).controlListener(core));
  // A header names all the groups of the console's visitor.
  const server = createServer({ requestTimeout: 0, maxHeaderSize: 1 << 20 }, (request, response) => {
    listener().then(
      (answer) => answer(request, response),
      () => response.destroy(),
    );
  });
  try {
    prepareSocketFolder(stateDir);
    await new Promise<void>((resolve, reject) => server.on('error', reject).listen(path, resolve));
  } catch (error) {
    if (error instanceof PymcpError) throw error;
    throw new PymcpError(
      'invalid_setting',
      `The state folder cannot be used: ${messageOf(error)}`,
      'Set PYMCP_STATE_DIR to a folder that this user can write to.',
    );
  }
  const remove = (): unknown => process.platform === 'win32' || rmSync(path, { force: true });
  process.once('exit', remove);
  server.unref();
  return () => {
    process.off('exit', remove);
    server.close().closeAllConnections();
  };
}
