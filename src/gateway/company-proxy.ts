import { once } from 'node:events';
import { type IncomingMessage, request } from 'node:http';
import type { Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import { bypassOf } from '../policy/no-proxy.ts';
import { unescapePart } from '../telemetry/secrets.ts';
import { authorityOf, type Target } from './address-guard.ts';
import { CONNECT_MS, connectToAny, secured } from './sockets.ts';

/** `network.proxy`. Its login reaches no sandbox. */
export class CompanyProxy {
  /** Its own, for a request to it. */
  readonly headers: Record<string, string>;
  readonly #url: URL;
  readonly #bypasses: ReturnType<typeof bypassOf>;
  readonly #trust: () => SecureContext;

  constructor(url: string, exceptions: string[], trust: () => SecureContext) {
    this.#url = new URL(url);
    this.#bypasses = bypassOf(exceptions);
    this.#trust = trust;
    const { username, password } = this.#url;
    const login = Buffer.from(`${unescapePart(username)}:${unescapePart(password)}`).toString('base64');
    this.headers = username || password ? { 'proxy-authorization': `Basic ${login}` } : {};
  }

  carries({ host, port }: Target): boolean {
    return !this.#bypasses(host, port);
  }

  /** A tunnel to the target, or with none a connection to the proxy itself. */
  async connect(target: Target | undefined): Promise<Socket> {
    const { hostname, port, protocol } = this.#url;
    const [host, isTls] = [hostname.replace(/^\[|\]$/g, ''), protocol === 'https:'];
    const plain = await connectToAny([host], Number(port || (isTls ? 443 : 80))).catch((error: { code?: string }) => {
      throw new Error(`the proxy does not answer (${error.code ?? 'timeout'})`);
    });
    const socket = isTls ? await secured(plain, host, this.#trust()) : plain;
    if (!target) return socket;
    const path = authorityOf(target);
    const headers = { host: path, ...this.headers };
    const asking = request({ createConnection: () => socket, method: 'CONNECT', path, headers }).end();
    try {
      const signal = AbortSignal.timeout(CONNECT_MS);
      const [{ statusCode }, , head] = (await once(asking, 'connect', { signal })) as [IncomingMessage, Socket, Buffer];
      if (statusCode !== 200) throw new Error(`the proxy answered ${statusCode}`);
      socket.unshift(head);
      return socket;
    } catch (error) {
      asking.on('error', () => {});
      socket.destroy();
      throw error;
    }
  }
}
