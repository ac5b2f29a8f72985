import { connect, isIP, type Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import { connect as connectTls, createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import { ignore } from '../base/waiting.ts';

export const CONNECT_MS = 15_000;

export async function connectToAny([host, ...others]: string[], port: number): Promise<Socket> {
  try {
    return await ready(
      connect({ host, port, noDelay: true, keepAlive: true, keepAliveInitialDelay: 60_000 }),
      'connect',
    );
  } catch (error) {
    if (others.length === 0) throw error;
    return connectToAny(others, port);
  }
}

/** The roots that code would have trusted itself: the public ones, and `network.ca_file`. */
export function trustOf(caCertificates: string): SecureContext {
  return createSecureContext({ ca: [...rootCertificates, caCertificates] });
}

/** No setting of the host turns the verification off. */
export function secured(socket: Socket, host: string, secureContext: SecureContext): Promise<Socket> {
  const options = { socket, host, secureContext, rejectUnauthorized: true, ALPNProtocols: ['http/1.1'] };
  return ready(connectTls({ ...options, servername: isIP(host) ? undefined : host }), 'secureConnect');
}

/** Bytes both ways, until either side has ended. `back` is what the client gets of the upstream's. */
export function join(client: Duplex, upstream: Duplex, back: NodeJS.ReadableStream = upstream): void {
  client.once('close', () => upstream.destroy()).pipe(upstream);
  // A client's stream closes only once it is read to its end, and an unpiped one is paused.
  upstream.on('error', () => client.destroy());
  upstream.once('close', () => (client.unpipe(upstream).resume(), upstream.readableEnded || client.end()));
  back.pipe(client);
  if (client.destroyed) upstream.destroy();
}

function ready(socket: Socket, event: string): Promise<Socket> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => socket.destroy(new Error('no answer in time')), CONNECT_MS);
    socket
      .on('error', ignore)
      .once('error', reject)
      .once('close', () => (clearTimeout(timer), reject(new Error('it closed the connection'))))
      .once(event, () => (clearTimeout(timer), resolve(socket)));
  });
}
