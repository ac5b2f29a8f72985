import { fetch as undiciFetch, type RequestInit as UndiciInit } from 'undici';
import type { Settings } from '../policy/settings.ts';
import { dispatcherOf } from './dispatcher.ts';
import { trustOf } from './sockets.ts';

export type Fetch = (url: string | URL, init?: RequestInit) => Promise<Response>;

/** For the addresses that the operator has named: by `network.proxy`, and trusting `network.ca_file`. */
export function fetchOf({ network: { proxy = '', no_proxy }, caCertificates }: Settings): Fetch {
  const tls = caCertificates ? { secureContext: trustOf(caCertificates) } : {};
  const dispatcher = dispatcherOf(
    {
      httpProxy: proxy,
      httpsProxy: proxy,
      connect: tls,
      requestTls: tls,
      proxyTls: tls,
      headersTimeout: 0,
      bodyTimeout: 0,
    },
    no_proxy,
  );
  return (url, init) => undiciFetch(url, { ...(init as UndiciInit), dispatcher }) as unknown as Promise<Response>;
}
