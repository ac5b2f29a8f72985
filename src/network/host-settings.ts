import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { parse as parseToml } from 'smol-toml';
import { messageOf, PymcpError } from '../base/errors.ts';
import { readTextIfThere } from '../base/files.ts';
import { withoutCredentials } from '../observe/secrets.ts';
import type { Environment, Settings } from '../policy/settings.ts';

/** How this host reaches package indexes, as its own pip or uv would. */
export interface HostNetwork {
  /** With their credentials. Absent if nothing names one. */
  index: string | undefined;
  extraIndexes: string[];
  httpProxy: string | undefined;
  httpsProxy: string | undefined;
  noProxy: string | undefined;
  /** Roots beside the usual ones, as PEM. */
  certificates: string;
}

export function readHostNetwork({ env, packages, caCertificates }: Settings): HostNetwork {
  const home = env.HOME ?? homedir();
  const configHome = env.XDG_CONFIG_HOME || join(home, '.config');
  const pip = pipSettings(env, home, configHome);
  const uv = uvSettings(env, configHome);
  const words = (text: string | undefined): string[] => text?.split(/\s+/).filter(Boolean) ?? [];
  const unnamed = (text: string): string => text.replace(/^[\w-]+=(?=https?:)/, '');
  const index =
    packages.index_url ??
    (env.PIP_INDEX_URL || env.UV_DEFAULT_INDEX || env.UV_INDEX_URL || pip['index-url'] || uv.index);
  const extras = [
    ...words(env.PIP_EXTRA_INDEX_URL || pip['extra-index-url']),
    ...words(env.UV_INDEX),
    ...words(env.UV_EXTRA_INDEX_URL),
    ...uv.extras,
  ];
  const netrc = readTextIfThere(env.NETRC || join(home, '.netrc')) ?? '';
  const complete = (text: string): string => withNetrc(unnamed(text), netrc);
  const proxy = env.PIP_PROXY || pip.proxy;
  const files = new Set([
    env.PIP_CERT || pip.cert,
    env.SSL_CERT_FILE,
    env.REQUESTS_CA_BUNDLE,
    env.NODE_EXTRA_CA_CERTS,
    '/etc/ssl/certs/ca-certificates.crt',
  ]);
  const bundles = [...files].map((file) =>
    file && statSync(file, { throwIfNoEntry: false })?.isFile() ? readTextIfThere(file) : '',
  );
  return {
    index: index ? complete(index) : undefined,
    // An operator who names the index means that one alone.
    extraIndexes: packages.index_url ? [] : [...new Set(extras)].map(complete),
    httpProxy: withScheme(proxy || env.http_proxy || env.HTTP_PROXY),
    httpsProxy: withScheme(proxy || env.https_proxy || env.HTTPS_PROXY),
    noProxy: env.no_proxy || env.NO_PROXY,
    certificates: [caCertificates, ...bundles].filter(Boolean).join('\n'),
  };
}

function withScheme(proxy: string | undefined): string | undefined {
  return proxy && !proxy.includes('://') ? `http://${proxy}` : proxy || undefined;
}

/** pip's files from the least to the most specific, and within each, [install] over [global]. */
function pipSettings(env: Environment, home: string, configHome: string): Record<string, string> {
  if (env.PIP_CONFIG_FILE === '/dev/null') return {};
  const user = [
    join(home, '.pip/pip.conf'),
    join(home, 'Library/Application Support/pip/pip.conf'),
    join(configHome, 'pip/pip.conf'),
    join(env.APPDATA ?? home, 'pip/pip.ini'),
  ];
  const files = ['/etc/xdg/pip/pip.conf', '/etc/pip.conf', ...(env.PIP_CONFIG_FILE ? [env.PIP_CONFIG_FILE] : user)];
  const sections: Record<string, Record<string, string>> = { global: {}, install: {} };
  for (const file of files) {
    let section: Record<string, string> | undefined;
    let key = '';
    for (const line of (readTextIfThere(file) ?? '').split('\n').filter((each) => !/^\s*([#;]|$)/.test(each))) {
      const heading = /^\s*\[(.+)\]/.exec(line)?.[1];
      const [, name, value = ''] = /^\s*([\w-]+)\s*(?:=|:(?!\/\/))(.*)$/.exec(line) ?? [];
      if (heading) section = sections[heading.trim().toLowerCase()];
      else if (section && name) {
        key = name.toLowerCase().replaceAll('_', '-');
        section[key] = value.trim();
      } else if (section) section[key] = `${section[key] ?? ''} ${line.trim()}`.trim();
    }
  }
  return { ...sections.global, ...sections.install };
}

interface UvIndexes {
  'index-url'?: string;
  'extra-index-url'?: string[];
  index?: { url: string; default?: boolean; explicit?: boolean }[];
  pip?: UvIndexes;
}

function uvSettings(env: Environment, configHome: string): { index: string | undefined; extras: string[] } {
  for (const file of env.UV_CONFIG_FILE ? [env.UV_CONFIG_FILE] : [join(configHome, 'uv/uv.toml'), '/etc/uv/uv.toml']) {
    const text = readTextIfThere(file);
    if (text === undefined) continue;
    try {
      const top = parseToml(text) as UvIndexes;
      const config = { ...top, ...top.pip };
      const listed = config.index?.filter((each) => !each.explicit) ?? [];
      const extras = [
        ...listed.filter((each) => !each.default).map((each) => each.url),
        ...(config['extra-index-url'] ?? []),
      ];
      return { index: listed.find((each) => each.default)?.url ?? config['index-url'], extras };
    } catch (error) {
      throw new PymcpError('invalid_setting', `${file} cannot be read: ${messageOf(error).split('\n')[0]}`);
    }
  }
  return { index: undefined, extras: [] };
}

function withNetrc(text: string, netrc: string): string {
  if (!/^https?:\/\//i.test(text) || !URL.canParse(text)) {
    throw new PymcpError(
      'invalid_setting',
      `The host's index ${withoutCredentials(text)} is not an http or https URL.`,
      'Set PYMCP_INDEX_URL.',
    );
  }
  const url = new URL(text);
  const entry = netrc
    .split(/(?:^|\s)(?:machine|default)\s/)
    .map((part) => part.trim().split(/\s+/))
    .find(([host]) => host === url.hostname);
  const field = (name: string): string => (entry?.includes(name) ? (entry[entry.indexOf(name) + 1] ?? '') : '');
  if (entry && !url.username)
    Object.assign(url, {
      username: encodeURIComponent(field('login')),
      password: encodeURIComponent(field('password')),
    });
  return url.href;
}
