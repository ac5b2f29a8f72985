import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { machine } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { messageOf, PymcpError } from '../base/errors.ts';
import { readHostNetwork } from '../gateway/host-settings.ts';
import { Upstream } from '../gateway/upstream.ts';
import type { Settings } from '../policy/settings.ts';
import { say } from './terminal.ts';

const RELEASES = 'https://storage.googleapis.com/gvisor/releases/release/latest';
const ARCHIVE = 'gvisor.tar.bz2';

/** Downloads gVisor's current release into `folder`. Undefined if it cannot be had; a wrong checksum is an error. */
export async function downloadRunsc(settings: Settings, folder: string): Promise<string | undefined> {
  const address = `${(settings.env.PYMCP_RUNSC_URL || RELEASES).replace(/\/+$/, '')}/${machine()}/${ARCHIVE}`;
  // What pip may waive for an index does not hold for a program that will run as root.
  const upstream = new Upstream({ ...readHostNetwork(settings), trustedHosts: [], clientCertificate: undefined });
  const path = join(folder, ARCHIVE);
  const hash = createHash('sha512');
  let expected: string | undefined;
  say("downloading gVisor's current release");
  try {
    expected = (await text((await upstream.get(`${address}.sha512`)).body)).trim().split(/\s/)[0];
    const { body } = await upstream.get(address);
    await pipeline(
      body.on('data', (chunk: Buffer) => hash.update(chunk)),
      createWriteStream(path),
    );
  } catch (error) {
    say(`gVisor's release cannot be downloaded (${messageOf(error)}), so Debian's build is used`);
    return undefined;
  }
  if (hash.digest('hex') === expected?.toLowerCase()) return path;
  const hint = 'Run `pymcp setup` again, or name a runsc that you trust with `--runsc PATH`.';
  throw new PymcpError(
    'engine_unavailable',
    "gVisor's release does not match its checksum. Nothing was installed.",
    hint,
  );
}
