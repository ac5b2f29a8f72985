import { loadSettings } from '../policy/settings.ts';
import { createRuntime } from './local.ts';
import { tuneNode } from './tune.ts';

interface Options {
  mode: 'stdio' | 'http' | 'sse';
  host: string;
  port: number;
  session?: string;
  share?: string[];
  outbox?: string;
}

export async function main({ mode, host, port, session, share, outbox }: Options): Promise<undefined> {
  const runtime = createRuntime(await loadSettings(process.env, { http: mode !== 'stdio', shares: share, outbox }));
  tuneNode();
  const signalled = new Promise<void>((resolve) => {
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGHUP']) process.once(signal, () => resolve());
  });
  // One session's fault must not end the others.
  process.on('unhandledRejection', (error) =>
    runtime.log.error('A background step failed.', { stack: (error as Error)?.stack }),
  );
  process.stderr.on('error', () => {});
  if (mode === 'stdio') {
    const { serveOnStdio } = await import('../server/mcp/stdio.ts');
    await Promise.race([serveOnStdio(runtime, session), signalled]);
    await runtime.close();
  } else {
    const { serveOnHttp } = await import('../server/http/server.ts');
    const drain = await serveOnHttp(runtime, { host, port, session, sse: mode === 'sse' });
    await signalled;
    await drain();
  }
}
