import { createHash } from 'node:crypto';
import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { brotliCompressSync, gzipSync } from 'node:zlib';
import { type Certificate, type Listening, listen } from './servers.ts';

export interface Seen {
  method: string;
  url: string;
  authorization?: string;
  headers: IncomingMessage['headers'];
  /** Tells connections apart. */
  port?: number;
}

/** A company's API that echoes a key in every way that it can. */
export async function carelessApi(
  tls?: Certificate,
  more?: RequestListener,
  address?: string,
): Promise<Listening & { seen: Seen[] }> {
  const seen: Seen[] = [];
  const answer: RequestListener = (request, response) => {
    const { method = '', url = '', headers, socket } = request;
    const route = ROUTES[url.split('?')[0]?.split('/').at(-1) ?? ''];
    seen.push({ method, url, authorization: headers.authorization, headers, port: socket.remotePort });
    if (route) route(request, response, String(headers.authorization));
    else if (more) more(request, response);
    else response.end('hello');
  };
  const listening = await listen(answer, tls, address);
  listening.server.on('upgrade', ({ headers }, socket) => {
    const key = `${headers['sec-websocket-key']}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
    const text = Buffer.from(String(headers.authorization));
    const accept = createHash('sha1').update(key).digest('base64');
    socket.write(
      `HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`,
    );
    socket
      .on('error', () => {})
      .once('data', () => socket.end(Buffer.concat([Buffer.from([0x81, text.length]), text])));
  });
  return { ...listening, seen };
}

const ROUTES: Record<string, (request: IncomingMessage, response: ServerResponse, key: string) => void> = {
  echo: (_, response, key) =>
    response.writeHead(200, key, { 'x-key': key }).end(`${key} ${btoa(key)} ${encodeURIComponent(key)}`),
  gzip: (_, response, key) => response.writeHead(200, { 'content-encoding': 'gzip' }).end(gzipSync(key)),
  br: (_, response, key) => response.writeHead(200, { 'content-encoding': 'br' }).end(brotliCompressSync(key)),
  odd: (_, response, key) =>
    response.writeHead(200, { 'content-encoding': 'backwards' }).end(key.split('').reverse().join('')),
  slowly: (_, response, key) => {
    const rest = key.split('');
    const timer = setInterval(
      () => (rest.length > 0 ? response.write(rest.shift()) : (response.end(), clearInterval(timer))),
      2,
    );
  },
  redirect: ({ url = '' }, response, key) =>
    response.writeHead(302, { location: `${url.split('?to=')[1]}?${encodeURIComponent(key)}` }).end(),
  digest: (request, response) => {
    const hash = createHash('sha256');
    request.on('data', (chunk) => hash.update(chunk)).on('end', () => response.end(hash.digest('hex')));
  },
};
