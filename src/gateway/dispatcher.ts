import { Agent, type Dispatcher, EnvHttpProxyAgent } from 'undici';
import { bypassOf } from '../policy/no-proxy.ts';

/** For the server's own requests. undici reads `no_proxy` in a way of its own, so it is not given that. */
export function dispatcherOf(options: Omit<EnvHttpProxyAgent.Options, 'noProxy'>, noProxy: string[]): Dispatcher {
  const proxied = new EnvHttpProxyAgent({ ...options, noProxy: '', proxyTunnel: false });
  const bypasses = bypassOf(noProxy);
  return new Agent(options).compose((direct) => (request, handler) => {
    const { hostname, port, protocol } = new URL(request.origin ?? '');
    return bypasses(hostname, Number(port || (protocol === 'https:' ? 443 : 80)))
      ? direct(request, handler)
      : proxied.dispatch(request, handler);
  });
}
