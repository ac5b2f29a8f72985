import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { messageOf, PymcpError } from '../../base/errors.ts';
import type { Core } from '../../core/core.ts';
import { LOCAL } from '../../policy/profile.ts';
import { originCheck } from '../http/middleware.ts';
import { createRouter, listenerOf } from '../http/router.ts';
import { addConsole } from './front.ts';
import { signInsOf } from './sign-ins.ts';
import { visitorOf } from './visitor.ts';

/** The console and nothing else, on loopback. Returns what makes a link that signs in. */
export async function serveDesktopConsole(core: Core, port: number): Promise<() => string> {
  const router = createRouter(core).use(originCheck(core));
  addConsole(router, core, {});
  const server = createServer({ requestTimeout: 0 }, listenerOf(router));
  await once(server.listen(port, '127.0.0.1'), 'listening').catch((error: unknown) => {
    throw new PymcpError(
      'invalid_setting',
      `Cannot listen on port ${port}: ${messageOf(error)}`,
      'If a console is running, use that. Otherwise choose another `--port`.',
    );
  });
  const signIns = signInsOf(core);
  signIns.origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return () => signIns.linkFor(visitorOf(core.profile(LOCAL)));
}
