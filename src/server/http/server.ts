import { createServer, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { sendError } from './context.ts';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { Runtime } from '../../core/core.ts';
import { type DoorOptions, FrontDoor } from './app.ts';

export interface HttpOptions extends DoorOptions {
  host: string;
  port: number;
}

const MAX_CONNECTIONS = 8192;
const LAST_ANSWERS_MS = 2000;

/** Listens, and returns what drains the server. */
export async function serveOnHttp(runtime: Runtime, options: HttpOptions): Promise<() => Promise<void>> {
  const { slow_secs, drain_secs } = runtime.settings.http;
  const door = new FrontDoor(runtime, options);
  const answering = new Set<ServerResponse>();
  // An upload may take hours, so a body is bounded by its silences and not by its length in time.
  const timeouts = {
    headersTimeout: slow_secs * 1000,
    requestTimeout: 0,
    keepAliveTimeout: 65_000,
    connectionsCheckingInterval: 1000,
  };
  const server = createServer(timeouts, (request, response) => {
    response.on('error', ignore);
    // A GET may never end, unless it resumes a call.
    if (request.method !== 'GET' || request.headers['last-event-id'])
      answering.add(response.once('close', () => answering.delete(response)));
    door.answer(request, response).catch((error: unknown) => {
      if (!(error instanceof PymcpError) && !response.destroyed)
        runtime.log.error('A request failed.', { reason: messageOf(error) });
      sendError(response, error, runtime.passedSecrets);
    });
  });
  server.maxConnections = MAX_CONNECTIONS;
  await new Promise<void>((resolve, reject) =>
    server.on('error', reject).listen(options.port, options.host, resolve),
  ).catch((error: unknown) => {
    throw new PymcpError(
      'invalid_setting',
      `Cannot listen on ${options.host}:${options.port}: ${messageOf(error)}`,
      'Choose another `--port` or `--host`.',
    );
  });
  const { port } = server.address() as AddressInfo;
  runtime.log.info('Listening.', {
    url: `http://${options.host.includes(':') ? `[${options.host}]` : options.host}:${port}/mcp`,
  });
  runtime.warm();

  return async () => {
    runtime.draining = true;
    runtime.log.info('Draining: running work may finish, and none begins.', { seconds: drain_secs });
    const sessions = await runtime.sessions().catch(() => undefined);
    await until(() => !sessions?.busy, drain_secs * 1000);
    await runtime.close();
    await until(() => answering.size === 0, LAST_ANSWERS_MS);
    server.close().closeAllConnections();
  };
}

async function until(condition: () => boolean, ms: number): Promise<void> {
  for (const deadline = Date.now() + ms; !condition() && Date.now() < deadline; ) await sleep(25);
}
