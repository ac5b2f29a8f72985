import { once } from 'node:events';
import { type IncomingMessage, request as send, type ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import pLimit from 'p-limit';
import { PymcpError } from '../../base/errors.ts';
import { ignore } from '../../base/waiting.ts';
import { weakMemo } from '../../base/weak-memo.ts';
import { connectTo, type Preview } from '../../core/showing/previews.ts';
import { forApp, forBrowser } from './headers.ts';

// The sandbox allows 128 connections, and its own code needs some.
const [AT_ONCE, WAITING] = [64, 1000];
const turnsOf = weakMemo((_: Preview['session']) => pLimit(AT_ONCE));

/** Takes one request to the app, over a connection of its own, and brings back the answer. It ends with that connection. */
export async function forward(
  preview: Preview,
  request: IncomingMessage,
  response: ServerResponse,
  upgrading?: Duplex,
): Promise<void> {
  const { session, port, ended } = preview;
  const inTurn = turnsOf(session);
  if (inTurn.pendingCount >= WAITING)
    throw new PymcpError('rate_limited', 'Too many requests are waiting for this app.');
  await inTurn(async () => {
    if (request.socket.destroyed) return;
    const connection = ended.aborted ? undefined : await connectTo(session, port);
    if (!connection)
      throw new PymcpError(
        'preview_unavailable',
        `Nothing listens on port ${port} of the session ${session.name}.`,
        'Ask your assistant to start the app, and load this page again.',
      );
    const cut = (): void => void connection.destroy();
    ended.addEventListener('abort', cut);
    request.socket.once('close', cut);
    try {
      if (!request.socket.destroyed) await exchange(preview, connection, request, response, upgrading);
    } finally {
      ended.removeEventListener('abort', cut);
      request.socket.off('close', cut);
      cut();
    }
  });
}

async function exchange(
  { origin, port }: Preview,
  connection: Duplex,
  request: IncomingMessage,
  response: ServerResponse,
  upgrading: Duplex | undefined,
): Promise<void> {
  const onward = send({
    createConnection: () => connection,
    method: request.method,
    path: request.url,
    headers: { ...forApp(request.headers, origin), ...(upgrading && { connection: 'upgrade', upgrade: 'websocket' }) },
  }).on('error', ignore);
  if (upgrading) onward.end();
  else request.pipe(onward);
  const [answer, , early] = (await Promise.race([once(onward, 'response'), once(onward, 'upgrade')]).catch(() => {
    throw new PymcpError(
      'preview_unavailable',
      `The app on port ${port} gave no answer in HTTP.`,
      'Ask your assistant to look at its output.',
    );
  })) as [IncomingMessage, Duplex?, Buffer?];
  const [status, headers] = [answer.statusCode ?? 502, forBrowser(answer.headers)];
  if (!early || !upgrading) {
    response.writeHead(status, headers).flushHeaders();
    return pipeline(answer, response).catch(ignore);
  }
  response.writeHead(101, { ...headers, connection: 'upgrade', upgrade: 'websocket' }).flushHeaders();
  upgrading.write(early);
  await pipeline(upgrading, connection, upgrading).catch(ignore);
  upgrading.destroy();
}
