import { createServer, type RequestListener, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, PymcpError } from '../../base/errors.ts';
import type { Core } from '../../core/core.ts';
import { signInsOf } from '../console/sign-ins.ts';
import { serveWithPreviews } from '../preview/serve.ts';
import { type AppOptions, createApp } from './app.ts';

export interface HttpOptions extends AppOptions {
  host: string;
  port: number;
}

const MAX_CONNECTIONS = 8192;
const LAST_ANSWERS_MS = 2000;

/** Listens, and returns what drains the server. */
export async function serveOnHttp(core: Core, options: HttpOptions): Promise<() => Promise<void>> {
  const { slow_secs, drain_secs, preview_url } = core.settings.http;
  const { app, authenticator } = createApp(core, options);
  const answering = new Set<ServerResponse>();
  // An upload may take hours, so a body is bounded by its silences and not by its length in time.
  const timeouts = {
    headersTimeout: slow_secs * 1000,
    requestTimeout: 0,
    keepAliveTimeout: 65_000,
    connectionsCheckingInterval: 1000,
  };
  const server = createServer(timeouts);
  const others: RequestListener = (request, response) => {
    // A GET may never end, unless it resumes a call.
    if (request.method !== 'GET' || request.headers['last-event-id'])
      answering.add(response.once('close', () => answering.delete(response)));
    app(request, response);
  };
  if (preview_url) {
    core.previews.published = new URL(preview_url);
    serveWithPreviews(server, core, { domain: core.previews.published, authenticator, others });
  } else server.on('request', others);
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
  signInsOf(core).origin = core.settings.http.public_url?.replace(/\/+$/, '') ?? `http://127.0.0.1:${port}`;
  core.log.info('Listening.', {
    url: `http://${options.host.includes(':') ? `[${options.host}]` : options.host}:${port}/mcp`,
  });
  core.warm();

  return async () => {
    core.log.info('Draining: running work may finish, and no new work begins.', { seconds: drain_secs });
    await core.drain(drain_secs * 1000);
    await core.close();
    for (const deadline = Date.now() + LAST_ANSWERS_MS; answering.size > 0 && Date.now() < deadline; ) await sleep(25);
    server.close().closeAllConnections();
  };
}
