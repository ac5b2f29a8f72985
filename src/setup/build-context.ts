import { readdirSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import type { Readable } from 'node:stream';
import { rootCertificates } from 'node:tls';
import { readTextIfThere } from '../base/files.ts';
import { packagePath } from '../base/package.ts';
import { packArchive } from '../fs-guard/repack.ts';
import { noIndexError, readHostNetwork } from '../gateway/host-settings.ts';
import type { Settings } from '../policy/settings.ts';
import { debianMirror } from './engine-script.ts';

export const DEBIAN_SUITE = 'trixie';

/** The files that images/host/settings.sh reads, made from this host's settings. */
export function hostFiles(settings: Settings): Record<string, string> {
  const network = readHostNetwork(settings);
  if (network.noIndex) throw noIndexError();
  const variables = {
    http_proxy: network.httpProxy,
    https_proxy: network.httpsProxy,
    no_proxy: network.noProxy,
    PIP_INDEX_URL: network.index,
    PIP_EXTRA_INDEX_URL: network.extraIndexes.join(' '),
    PIP_TRUSTED_HOST: network.trustedHosts.join(' '),
    PIP_CLIENT_CERT: network.clientCertificate && '/host/client.pem',
    PYMCP_CONDA_CHANNEL: settings.env.PYMCP_CONDA_CHANNEL,
    PYMCP_RUNSC_URL: settings.env.PYMCP_RUNSC_URL,
  };
  const lines = Object.entries(variables).flatMap(([name, value]) =>
    value ? `export ${name}='${value.replaceAll("'", `'\\''`)}'\n` : [],
  );
  const mirror = debianMirror(settings.env);
  const source = `deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] ${mirror}`;
  return {
    'variables.sh': lines.join(''),
    ...(network.certificates && { 'ca.pem': [...rootCertificates, network.certificates].join('\n') }),
    ...(network.clientCertificate && { 'client.pem': network.clientCertificate }),
    ...(mirror && { 'sources.list': `${source} ${DEBIAN_SUITE} main\n${source} ${DEBIAN_SUITE}-updates main\n` }),
  };
}

/** The package's `images` folder, with these files added to images/host. A Windows checkout's line ends would break its scripts. */
export function buildContext(host: Record<string, string>): Readable {
  const root = packagePath('images');
  const names = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) =>
    statSync(join(root, name)).isFile(),
  );
  const files = new Map<string, Buffer>(
    names.map((name) => [name.replaceAll(sep, '/'), Buffer.from(readTextIfThere(join(root, name)) ?? '')]),
  );
  for (const [name, content] of Object.entries(host)) files.set(`host/${name}`, Buffer.from(content));
  return packArchive(
    [...files].map(([name, content]) => ({
      header: { name: `images/${name}`, type: 'file' as const, size: content.length, mode: 0o644, mtime: new Date(0) },
      content: [content],
    })),
  );
}
