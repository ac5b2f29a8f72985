import type { Readable } from 'node:stream';
import { createSecureContext, rootCertificates } from 'node:tls';
import { type Dispatcher, interceptors, request } from 'undici';
import { messageOf } from '../base/errors.ts';
import { version } from '../base/package.ts';
import { unescapePart } from '../telemetry/secrets.ts';
import { dispatcherOf } from './dispatcher.ts';
import type { HostNetwork } from './host-settings.ts';

export interface UpstreamResponse {
  /** After redirects, without credentials. */
  url: string;
  header: (name: string) => string;
  body: Readable;
}

export class UpstreamError extends Error {
  /** Absent if nothing answered. */
  readonly status: number | undefined;

  constructor(message: string, status?: number) {
    super(message);
    this.status = status;
  }
}

const MAX_REDIRECTS = 10;
const retry = interceptors.retry({
  maxRetries: 2,
  minTimeout: 100,
  timeoutFactor: 4,
  maxTimeout: 5000,
  throwOnError: false,
  errorCodes:
    'ECONNRESET ECONNREFUSED EPIPE ETIMEDOUT EAI_AGAIN UND_ERR_SOCKET UND_ERR_CONNECT_TIMEOUT UND_ERR_HEADERS_TIMEOUT'.split(
      ' ',
    ),
});

export function hasLogin(url: URL): boolean {
  return url.username !== '' || url.password !== '';
}

/** HTTP from the host, by the host's own proxy and CA settings. */
export class Upstream {
  readonly #verifying: Dispatcher;
  readonly #trusting: Dispatcher;
  readonly #trustedHosts: string[];

  constructor(network: HostNetwork) {
    const { httpProxy = '', httpsProxy = '', noProxy = '', clientCertificate: pem } = network;
    const secureContext = createSecureContext({ ca: [...rootCertificates, network.certificates], cert: pem, key: pem });
    const agent = (rejectUnauthorized: boolean): Dispatcher =>
      dispatcherOf(
        {
          httpProxy,
          httpsProxy,
          connect: { secureContext, rejectUnauthorized },
          requestTls: { secureContext, rejectUnauthorized },
          proxyTls: { secureContext },
          connectTimeout: 10_000,
          headersTimeout: 60_000,
          bodyTimeout: 60_000,
        },
        noProxy.split(/[\s,;]+/),
      ).compose(retry);
    [this.#verifying, this.#trusting] = [agent(true), agent(false)];
    this.#trustedHosts = network.trustedHosts;
  }

  /** `index` lends its credentials to requests for its own origin, and to no other. */
  async get(
    address: string,
    options: { index?: URL; headers?: Record<string, string>; signal?: AbortSignal } = {},
  ): Promise<UpstreamResponse> {
    let url = new URL(address);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      if (!/^https?:$/.test(url.protocol)) throw new UpstreamError(`a link leads to a ${url.protocol} address`, 400);
      const lender = hasLogin(url) ? url : options.index?.origin === url.origin ? options.index : undefined;
      const login =
        lender &&
        hasLogin(lender) &&
        Buffer.from(`${unescapePart(lender.username)}:${unescapePart(lender.password)}`).toString('base64');
      const headers = {
        ...options.headers,
        'user-agent': `pymcp/${version}`,
        ...(login && { authorization: `Basic ${login}` }),
      };
      const plain = url.origin + url.pathname + url.search;
      const { statusCode, headers: answered, body } = await this.#request(plain, headers, options.signal);
      const header = (name: string): string => String(answered[name] ?? '');
      if (statusCode === 200) return { url: plain, header, body };
      await body.dump();
      if (![301, 302, 303, 307, 308].includes(statusCode))
        throw new UpstreamError(`${url.host} answered ${statusCode}`, statusCode);
      const next = new URL(header('location'), plain);
      if (url.protocol === 'https:' && next.protocol === 'http:')
        throw new UpstreamError(`${url.host} redirects from https to http`, 400);
      url = next;
    }
    throw new UpstreamError(`${url.host} redirects in a circle`, 400);
  }

  #request(url: string, headers: Record<string, string>, signal?: AbortSignal): Promise<Dispatcher.ResponseData> {
    const { hostname, port } = new URL(url);
    const isTrusted = [hostname, `${hostname}:${port || 443}`].some((host) => this.#trustedHosts.includes(host));
    const dispatcher = isTrusted ? this.#trusting : this.#verifying;
    return request(url, { dispatcher, headers, signal }).catch((error: NodeJS.ErrnoException) => {
      throw new UpstreamError(`${new URL(url).host} cannot be reached: ${messageOf(error) || error.code}`);
    });
  }
}
