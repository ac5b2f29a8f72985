import { statSync } from 'node:fs';
import { homedir } from 'node:os';
import { delimiter, join } from 'node:path';
import tls from 'node:tls';
import { messageOf, PymcpError } from '../base/errors.ts';
import { namesIn, readTextIfThere } from '../base/files.ts';
import { withoutCredentials } from '../telemetry/secrets.ts';
import type { Environment, Settings } from '../policy/settings.ts';
import { configFiles, isOn } from './config-files.ts';
import { readPipConfig } from './pip-config.ts';
import { readUvConfig, words } from './uv-config.ts';

/** How this host reaches package indexes, as its own pip or uv would. */
export interface HostNetwork {
  /** With their credentials. Absent if nothing names one. */
  index: string | undefined;
  extraIndexes: string[];
  /** The host forbids every index. */
  noIndex: boolean;
  httpProxy: string | undefined;
  httpsProxy: string | undefined;
  noProxy: string | undefined;
  /** Roots beside Node's own, as PEM. */
  certificates: string;
  /** `host` or `host:port`, whose certificate is not verified. */
  trustedHosts: string[];
  /** A certificate and its key, as PEM. */
  clientCertificate: string | undefined;
}

/** Debian's, Fedora's, SUSE's, and Alpine's and macOS's. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

export function readHostNetwork(
  { env, packages, caCertificates }: Pick<Settings, 'env' | 'packages' | 'caCertificates'>,
  platform = process.platform,
): HostNetwork {
  const files = configFiles(env, platform);
  const [pip, uv] = [readPipConfig(files.pip, env), readUvConfig(files.uv, env)];
  const index = packages.index_url ?? (env.PIP_INDEX_URL || uv.fromVariable || pip['index-url'] || uv.fromFile);
  // An operator who names the index means that one alone.
  const extras = packages.index_url ? [] : [...new Set([...words(pip['extra-index-url']), ...uv.extraIndexes])];
  const netrc = files.netrc.map(readTextIfThere).find(Boolean) ?? '';
  return {
    index: index ? withNetrc(index, netrc) : undefined,
    extraIndexes: extras.map((each) => withNetrc(each, netrc)),
    noIndex: !packages.index_url && (isOn(pip['no-index']) || uv.noIndex),
    httpProxy: withScheme(pip.proxy || env.http_proxy || env.HTTP_PROXY),
    httpsProxy: withScheme(pip.proxy || env.https_proxy || env.HTTPS_PROXY),
    noProxy: env.no_proxy || env.NO_PROXY,
    certificates: [caCertificates, ...roots(env, pip.cert)].filter(Boolean).join('\n'),
    trustedHosts: [...words(pip['trusted-host']), ...uv.insecureHosts].map((host) =>
      host.toLowerCase().replace(/^\w+:\/\/|\/.*$/g, ''),
    ),
    clientCertificate: readClientCertificate(pip['client-cert'] || env.SSL_CLIENT_CERT, env),
  };
}

export function noIndexError(): PymcpError {
  return new PymcpError(
    'index_unavailable',
    "The host's pip or uv has `no-index` set, and PYMCP_INDEX_URL names no index in its place",
    'Set PYMCP_INDEX_URL.',
  );
}

function withScheme(proxy: string | undefined): string | undefined {
  return proxy && !proxy.includes('://') ? `http://${proxy}` : proxy || undefined;
}

function inHome(path: string, env: Environment): string {
  return path.replace(/^~(?=[/\\])/, () => env.HOME || homedir());
}

/** Each setting can name a bundle, or a folder that OpenSSL has indexed. */
function roots(env: Environment, pipCert: string | undefined): string[] {
  const named = [pipCert, env.SSL_CERT_FILE, env.REQUESTS_CA_BUNDLE, env.CURL_CA_BUNDLE, env.NODE_EXTRA_CA_CERTS];
  const paths = new Set([...named, ...(env.SSL_CERT_DIR?.split(delimiter) ?? []), ...SYSTEM_BUNDLES]);
  const files = [...paths].flatMap((given) => {
    const path = inHome(given ?? '', env);
    const stats = path ? statSync(path, { throwIfNoEntry: false }) : undefined;
    if (!stats?.isDirectory()) return stats?.isFile() ? [path] : [];
    return namesIn(path).flatMap((name) => (/^[0-9a-f]{8}\.\d+$/.test(name) ? join(path, name) : []));
  });
  // The Keychain and Windows' store, which Node reads from 22.15 on.
  const stored = (tls as { getCACertificates?: (kind: string) => string[] }).getCACertificates?.('system') ?? [];
  const text = [...files.map(readTextIfThere), ...stored].join('\n');
  return [...new Set(text.match(/-----BEGIN [A-Z ]*CERTIFICATE-----[^-]+-----END [A-Z ]*CERTIFICATE-----/g))];
}

function readClientCertificate(path: string | undefined, env: Environment): string | undefined {
  if (!path) return undefined;
  try {
    const pem = readTextIfThere(inHome(path, env));
    if (pem === undefined) throw new Error('there is no such file');
    tls.createSecureContext({ cert: pem, key: pem });
    return pem;
  } catch (error) {
    throw new PymcpError(
      'invalid_setting',
      `The client certificate ${path}, of the host's pip or uv, cannot be used: ${messageOf(error)}`,
      'Give one PEM file with the certificate and its key, without a passphrase.',
    );
  }
}

function withNetrc(text: string, netrc: string): string {
  if (!/^https?:\/\/\S+$/i.test(text) || !URL.canParse(text)) {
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
  if (entry && !url.username && !url.password)
    Object.assign(url, {
      username: encodeURIComponent(field('login')),
      password: encodeURIComponent(field('password')),
    });
  return url.href;
}
