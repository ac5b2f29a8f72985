import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer, type RequestListener, type Server } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { type AddressInfo, connect } from 'node:net';
import { join } from 'node:path';
import { atEnd, folderWith } from './cleanup.ts';

export interface Certificate {
  file: string;
  keyFile: string;
  cert: Buffer;
  key: Buffer;
  /** The authority that signed it. */
  caFile: string;
}

/** Clients in a sandbox pass the proxy by for 127.0.0.1, so servers that are to be reached through it are here. */
export const OTHER_LOOPBACK = '127.0.0.2';

export function certificate(name = 'localhost', address = OTHER_LOOPBACK): Certificate {
  const cwd = folderWith();
  const make = (name: string, ...more: string[]) => {
    const common = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN=${name}`.split(
      ' ',
    );
    execFileSync('openssl', [...common, '-keyout', `${name}.key`, '-out', `${name}.pem`, ...more], {
      cwd,
      stdio: 'pipe',
    });
  };
  const names = `subjectAltName=DNS:${name},IP:127.0.0.1,IP:${address}`;
  make('ca', '-addext', 'keyUsage=keyCertSign');
  make('leaf', '-CA', 'ca.pem', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', '-addext', names);
  const [file, keyFile] = [join(cwd, 'leaf.pem'), join(cwd, 'leaf.key')];
  return { file, keyFile, cert: readFileSync(file), key: readFileSync(keyFile), caFile: join(cwd, 'ca.pem') };
}

export interface Listening {
  server: Server;
  port: number;
  /** `address:port`. */
  host: string;
  url: string;
}

export async function listen(
  handler: RequestListener,
  tls?: Certificate,
  address = OTHER_LOOPBACK,
): Promise<Listening> {
  const server = tls ? createTlsServer(tls, handler) : createServer(handler);
  await once(server.listen(0, address), 'listening');
  atEnd(() => server.close().closeAllConnections());
  const { port } = server.address() as AddressInfo;
  return { server, port, host: `${address}:${port}`, url: `http${tls ? 's' : ''}://${address}:${port}` };
}

/** An address for documentation, which leads nowhere. Loopback would pass a company's proxy by. */
export const BEHIND_PROXY = '192.0.2.1';

export const behindProxy = (text: string): string => text.replace(OTHER_LOOPBACK, BEHIND_PROXY);

/** A company's proxy, which tunnels to one server of the test, known to it by that address, and nowhere else. */
export async function proxyTo(target: Listening): Promise<Listening & { logins: string[] }> {
  const logins: string[] = [];
  const proxy = await listen((_, response) => response.writeHead(405).end());
  proxy.server.on('connect', (request, client) => {
    if (request.url !== behindProxy(target.host)) return void client.destroy();
    logins.push(atob(request.headers['proxy-authorization']?.slice(6) ?? ''));
    const onward = connect(target.port, OTHER_LOOPBACK, () => client.write('HTTP/1.1 200 OK\r\n\r\n'));
    client
      .on('error', () => onward.destroy())
      .pipe(onward)
      .on('error', () => client.destroy())
      .pipe(client);
    atEnd(() => client.destroy());
  });
  return { ...proxy, logins };
}

export async function freePort(): Promise<number> {
  const { server, port } = await listen(() => {}, undefined, '127.0.0.1');
  await new Promise((resolve) => server.close(resolve));
  return port;
}
