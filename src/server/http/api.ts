import type { RequestListener } from 'node:http';
import { PymcpError } from '../../base/errors.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { LOCAL } from '../../policy/profile.ts';
import type { Runtime } from '../../core/core.ts';
import { getArchive, getFile, putArchive, putFile } from './file-routes.ts';
import { feedRun, startRun } from './run-routes.ts';
import { listSessions, stopSession } from './session-routes.ts';
import { sendError, type Visit } from './context.ts';

type Handler = (visit: Visit, ...parts: string[]) => Promise<void>;

const SESSION = '/api/sessions/([A-Za-z0-9][\\w.-]{0,63})';

/** The same on the control socket and on HTTP. docs/self-hosting.md describes them. */
const routes: [method: string, path: string, handler: Handler][] = [
  ['GET', '/api/sessions', listSessions],
  ['POST', `${SESSION}/stop`, (visit, name) => stopSession(visit, name, false)],
  ['DELETE', SESSION, (visit, name) => stopSession(visit, name, true)],
  ['GET', `${SESSION}/files/(.+)`, getFile],
  ['PUT', `${SESSION}/files/(.+)`, putFile],
  ['GET', `${SESSION}/archive`, getArchive],
  ['PUT', `${SESSION}/archive`, putArchive],
  ['POST', '/api/runs', startRun],
  ['POST', '/api/runs/(\\w+)/(files|stdin|answer|interrupt)', feedRun],
];

export async function route(visit: Visit): Promise<void> {
  for (const [method, path, handler] of routes) {
    const match = method === visit.request.method && new RegExp(`^${path}$`).exec(visit.url.pathname);
    if (match) return handler(visit, ...match.slice(1).map(unescapePart));
  }
  throw new PymcpError(
    'not_found',
    'There is no such route.',
    'MCP is at /mcp. docs/self-hosting.md lists the other routes.',
  );
}

/** The socket's folder admits only its owner, who is the operator. */
export function controlListener(runtime: Runtime): RequestListener {
  const profile = { ...runtime.profile(LOCAL), operator: true };
  return (request, response) => {
    const answer = async (): Promise<void> =>
      route({ runtime, profile, request, response, url: new URL(request.url ?? '', 'http://control') });
    answer().catch((error: unknown) => sendError(response, error, runtime.passedSecrets));
  };
}
