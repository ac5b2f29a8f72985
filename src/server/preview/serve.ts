import { type IncomingMessage, type RequestListener, type Server, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import { type Preview, PREVIEW_PATH } from '../../core/showing/previews.ts';
import type { Authenticator } from '../http/authenticator.ts';
import { peerOf } from '../http/context.ts';
import { refusedLogins } from '../http/middleware.ts';
import { sendError } from '../http/responses.ts';
import { cookieNameAt, cookiesOf, isFromOwnPage } from './headers.ts';
import { forward } from './proxy.ts';

const REVOKED_MS = 5000;

/** Answers on the server: with a preview for every host name below `domain`, and with `others` for the rest. */
export function serveWithPreviews(
  server: Server,
  core: Core,
  { domain, authenticator, others }: { domain: URL; authenticator: Authenticator; others: RequestListener },
): void {
  const report = refusedLogins(core);
  const hostOf = ({ headers: { host = '' } }: IncomingMessage): string => host.toLowerCase().replace(/:\d+$/, '');
  // Only names of our own form, since the server's own name may lie below the domain too.
  const isPreview = (request: IncomingMessage): boolean =>
    hostOf(request).replace(/^p[0-9a-f]{16}\./, '*.') === `*.${domain.hostname}`;

  const answer = async (request: IncomingMessage, response: ServerResponse, upgrading?: Duplex): Promise<void> => {
    const [inPath, prefix] = [request.url?.startsWith(PREVIEW_PATH), `${cookieNameAt(domain)}=`];
    // Another preview can set a cookie of this name for the whole domain.
    const secrets = inPath
      ? [request.url?.slice(PREVIEW_PATH.length).replace(/\W.*/, '') ?? '']
      : cookiesOf(request.headers).flatMap((each) => (each.startsWith(prefix) ? each.slice(prefix.length) : []));
    const preview = secrets.map((secret) => core.previews.find(secret, hostOf(request))).find(Boolean);
    if (!preview || !authenticator.has(preview.principal)) {
      if (inPath) report(request, 'unknown link');
      throw new PymcpError(
        'unauthorized',
        inPath || secrets[0]
          ? 'This preview has ended.'
          : 'This preview opens only by its whole link, and it may have ended.',
        'Ask your assistant for a new link.',
      );
    }
    if (inPath) return admit(core, preview, secrets[0] ?? '', request, response);
    if (!isFromOwnPage(request.headers, preview.origin))
      throw new PymcpError('forbidden', 'Another page may not open this preview.', 'Open it by its own link.');
    // An app may have a sign-in of its own, so only what is a token of this server is held back.
    if (request.headers.authorization && (await authenticator.profileOf(request).catch(() => true)))
      delete request.headers.authorization;
    const watch = setInterval(() => authenticator.has(preview.principal) || request.socket.destroy(), REVOKED_MS);
    await forward(preview, request, response, upgrading).finally(() => clearInterval(watch));
  };
  const listener = (request: IncomingMessage, response: ServerResponse, upgrading?: Duplex): void =>
    void answer(request, response.on('error', ignore), upgrading).catch((error: unknown) =>
      sendError(response, error, core),
    );

  server.on('request', (request, response) => (isPreview(request) ? listener : others)(request, response));
  server.on('upgrade', (request, socket, early) => {
    socket.on('error', ignore).unshift(early);
    if (!isPreview(request) || request.headers.upgrade?.toLowerCase() !== 'websocket')
      return declineUpgrade(server, request, socket);
    const response = new ServerResponse(request).once('finish', () => socket.end());
    response.shouldKeepAlive = false;
    response.assignSocket(socket as Socket);
    listener(request, response, socket);
  });
}

/** A redirect would still count as coming from the chat's page. A page of its own makes the next request the preview's. */
function admit(core: Core, preview: Preview, secret: string, request: IncomingMessage, response: ServerResponse): void {
  const { principal, session, origin } = preview;
  core.events.emit('signedIn', {
    principal,
    by: 'preview',
    session: session.name,
    host: origin.host,
    ...peerOf(request),
  });
  const secure = origin.protocol === 'https:' ? '; Secure' : '';
  response
    .writeHead(200, {
      'content-type': 'text/html; charset=utf-8',
      'set-cookie': `${cookieNameAt(origin)}=${secret}; Path=/; HttpOnly; SameSite=Lax${secure}`,
      'content-security-policy': "default-src 'none'; frame-ancestors 'none'",
      'referrer-policy': 'no-referrer',
      'cache-control': 'no-store',
    })
    .end(
      '<!doctype html><html lang="en"><title>Preview</title><meta http-equiv="refresh" content="0; url=/"><a href="/">Open the app</a>',
    );
}

/** Some clients offer HTTP/2 this way with every request. Node has taken the connection off the server, so it is given back. */
function declineUpgrade(
  server: Server,
  { method, url, httpVersion, rawHeaders }: IncomingMessage,
  socket: Duplex,
): void {
  const lines = rawHeaders.flatMap((name, at) =>
    at % 2 || /^upgrade$/i.test(name) ? [] : `${name}: ${rawHeaders[at + 1]}`,
  );
  socket.unshift(Buffer.from([`${method} ${url} HTTP/${httpVersion}`, ...lines, '', ''].join('\r\n'), 'latin1'));
  server.emit('connection', socket);
}
