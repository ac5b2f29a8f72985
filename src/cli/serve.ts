import { loadSettings } from '../policy/settings.ts';
import { createCore } from '../server/create-core.ts';
import { tuneNode } from './tune.ts';

interface Options {
  mode: 'stdio' | 'http' | 'sse';
  host: string;
  port: number;
  session?: string;
  share?: string[];
  writable?: string[];
  hideSecrets?: boolean;
  outbox?: string;
  allowHost?: string[];
}

export async function main({ mode, host, port, session, share, allowHost, ...rest }: Options): Promise<undefined> {
  const flags = { http: mode !== 'stdio', shares: share, allowHosts: allowHost, ...rest };
  const core = createCore(await loadSettings(process.env, flags));
  tuneNode();
  const signalled = new Promise<void>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.once(signal, () => resolve());
  });
  // One session's fault must not end the others.
  process.on('unhandledRejection', (error) =>
    core.log.error('A background step failed.', { stack: (error as Error)?.stack }),
  );
  process.stderr.on('error', () => {});
  if (mode === 'stdio') {
    const { serveOnStdio } = await import('../server/mcp/stdio.ts');
    await Promise.race([serveOnStdio(core, session), signalled]);
    await core.close();
  } else {
    const { serveOnHttp } = await import('../server/http/server.ts');
    const drain = await serveOnHttp(core, { host, port, session, sse: mode === 'sse' });
    await signalled;
    await drain();
  }
}
