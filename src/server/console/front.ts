import type { Context } from 'hono';
import { PymcpError } from '../../base/errors.ts';
import { sha256 } from '../../base/text.ts';
import type { Core } from '../../core/core.ts';
import { peerOf } from '../http/context.ts';
import { rateLimit } from '../http/middleware.ts';
import { sendJson } from '../http/responses.ts';
import { noSuchRoute, type Router, type RouterEnv } from '../http/router.ts';
import { AuditPages } from './audit-routes.ts';
import { readCookie, writeCookie } from './cookies.ts';
import { Servers, serverOf } from './servers.ts';
import type { SessionRow } from './shapes.ts';
import { addSignInRoutes, askWhoNextTime, currentSignIn, requireOwnPage, sent, type WaysIn } from './sign-in-routes.ts';
import { signInsOf } from './sign-ins.ts';
import type { Visitor } from './visitor.ts';

type C = Context<RouterEnv>;

const API = '/console/api';
/** What a browser fetches by itself, and so without the header. None of it changes anything, or can be read by another page. */
const EMBEDDED = /^\/console\/api\/(calls\/[^/]+\/pictures\/\d+|sessions\/[^/]+\/(download|frame)|audit\/export)$/;

/** The console's side that faces the browser: it knows who is there, and asks the servers that have what they want. */
export function addConsole(router: Router, core: Core, ways: WaysIn): void {
  const audit = new AuditPages(core.settings.stateDir, core.names);
  const visitors = new WeakMap<C, Visitor>();
  const answering = (answer: (c: C, visitor: Visitor, servers: Servers) => Promise<object | void>) =>
    sent(async (c) => {
      const visitor = visitors.get(c) as Visitor;
      const value = await answer(c, visitor, new Servers(core, visitor));
      if (value) sendJson(c.env.outgoing.setHeader('cache-control', 'no-store'), 200, value);
    });
  const behind = ({ var: { url } }: C): string => `/console${url.pathname.slice(API.length)}${url.search}`;

  addSignInRoutes(router, core, ways);
  router.use(
    `${API}/*`,
    (c, next) => {
      const { incoming: request, outgoing: response } = c.env;
      const { url, origin } = c.var;
      const signIn = currentSignIn(core, c);
      if (!signIn) throw new PymcpError('unauthorized', 'You are not signed in.', 'Load the page again.');
      requireOwnPage(c);
      const isEmbedded = request.method === 'GET' && EMBEDDED.test(url.pathname);
      if (!isEmbedded && sha256(String(request.headers['x-csrf-token'])) !== sha256(signIn.csrf))
        throw new PymcpError('forbidden', 'The request lacks its CSRF token.', 'Load the page again.');
      // As a page of its own, it could take the browser anywhere.
      if (url.pathname.endsWith('/frame') && (request.headers['sec-fetch-dest'] ?? 'iframe') !== 'iframe')
        throw noSuchRoute();
      const { principal, groups } = signIn.visitor;
      visitors.set(c, { ...signIn.visitor, peer: peerOf(request) });
      c.set('context', { core, profile: core.profiles.of(principal, groups), request, response, url, origin });
      return next();
    },
    rateLimit(core),
  );
  router
    .post(
      `${API}/sign-out`,
      answering(async (c, { principal, peer }) => {
        signInsOf(core).cookies.take(readCookie(c, 'console'));
        writeCookie(c, 'console', '');
        askWhoNextTime(c);
        core.events.emit('signedOut', { principal, ...peer });
        return { status: 'ok' };
      }),
    )
    .get(
      `${API}/sessions`,
      answering(async (c, visitor, servers) => {
        const name = c.var.url.searchParams.get('name');
        return { items: (await sessionRows(core, visitor, servers)).filter((row) => (name ?? row.name) === row.name) };
      }),
    )
    .on(
      'GET',
      [`${API}/approvals`, `${API}/timeline/:session`],
      // The time is taken first, so that the next request for what is new misses nothing.
      answering(async (c, _, servers) => ({ now: Date.now(), items: await servers.askAll(behind(c)) })),
    )
    .get(
      `${API}/audit`,
      answering((c, visitor) => audit.page(visitor, c.var.url.searchParams)),
    )
    .get(
      `${API}/audit/export`,
      answering((c, visitor) => audit.export(visitor, c.var.url.searchParams, c.env.outgoing)),
    )
    .on(
      ['GET', 'POST'],
      [`${API}/approvals/:id/*`, `${API}/calls/:id/*`],
      answering((c, _, servers) =>
        servers.passOn(serverOf(c.req.param('id') ?? ''), behind(c), c.env.incoming, c.env.outgoing),
      ),
    )
    .on(
      ['GET', 'POST', 'PUT'],
      `${API}/sessions/:session{[\\w.-]+}/*`,
      answering(async (c, { principal }, servers) => {
        const server = await servers.serverFor(
          c.var.url.searchParams.get('owner') ?? principal,
          c.req.param('session') ?? '',
        );
        return servers.passOn(server, behind(c), c.env.incoming, c.env.outgoing);
      }),
    );
}

async function sessionRows(core: Core, { principal, operator }: Visitor, servers: Servers): Promise<SessionRow[]> {
  const [stored, live] = await Promise.all([
    core.directory().then((directory) => directory.list(operator ? undefined : principal)),
    servers.askAll<SessionRow>('/console/live'),
  ]);
  const running = new Map(live.map((row) => [`${row.owner}/${row.name}`, row]));
  const rows = stored.map(
    (row): SessionRow => ({
      ...(running.get(`${row.owner}/${row.name}`) ?? { ...row, state: 'stopped' }),
      owner_name: core.names.of(row.owner),
      ...(row.owner !== principal && { summary: undefined }),
    }),
  );
  return rows.sort((a, b) => b.last_used.localeCompare(a.last_used));
}
