import { resolve } from 'node:path';
import { packagePath } from '../base/package.ts';
import { loadSettings } from '../policy/settings.ts';
import { otherVariables, policyVariables } from '../policy/variables.ts';
import { clientNamed, merged, writeMerged } from '../setup/clients.ts';
import type { Launch } from '../setup/launch.ts';
import { isVersioned, lastingNodePath } from '../setup/node-path.ts';
import { say } from '../setup/terminal.ts';
import { throughWsl } from '../setup/windows.ts';

// They can hold a secret, which does not belong in a file that people share.
const LEFT_OUT = /TOKEN|INDEX_URL|RUNSC_URL|DEBIAN_MIRROR|PASS_ENV|PYMCP_PROXY/;
const PATHS = /^PYMCP_(STATE_DIR|CA_FILE)$/;

interface Options {
  write?: boolean;
  share?: string[];
  writable?: string[];
  hideSecrets?: boolean;
  outbox?: string;
  allowHost?: string[];
}

export async function main(name: string, options: Options): Promise<undefined> {
  const client = clientNamed(name, process.env);
  const { allowHost: allowHosts = [] } = options;
  const flags = { shares: options.share, writable: options.writable, outbox: options.outbox, allowHosts };
  const { shares, writable, outbox, preset } = await loadSettings(process.env, flags);
  const named = options.share || process.env.PYMCP_SHARES ? shares.filter((each) => !writable.includes(each)) : [];
  const args = [
    ...named.flatMap((share) => ['--share', share]),
    ...(options.writable || process.env.PYMCP_WRITABLE ? writable : []).flatMap((share) => ['--writable', share]),
    ...(options.hideSecrets === undefined ? [] : [options.hideSecrets ? '--hide-secrets' : '--no-hide-secrets']),
    ...(options.outbox && outbox ? ['--outbox', outbox] : []),
    ...allowHosts.flatMap((host) => ['--allow-host', host]),
  ];
  // A desktop client has neither this shell's PATH nor its variables, and starts in another folder.
  const env = Object.keys({ ...policyVariables, ...otherVariables }).flatMap((variable) => {
    const value = process.env[variable] || client.env?.[variable];
    if (!value || /^PYMCP_(SHARES|WRITABLE)$/.test(variable)) return [];
    if (LEFT_OUT.test(variable)) return (say(`${variable} is left out: add it yourself if the server needs it`), []);
    return [
      [
        variable,
        PATHS.test(variable) || (variable === 'PYMCP_POLICY' && value.toLowerCase() !== preset)
          ? resolve(value)
          : value,
      ],
    ];
  });
  const [node, program] = [lastingNodePath(process.execPath, process.env), packagePath('bin/pymcp.js')];
  const passing = [node, program].find(isVersioned);
  if (passing) say(`${passing} names a version: run \`pymcp config\` again when you upgrade Node`);
  const direct: Launch = {
    command: node,
    args: [program, 'serve', ...args],
    ...(env.length > 0 && { env: Object.fromEntries(env) }),
  };
  const launch = client.wsl ? throughWsl(direct, client.wsl) : direct;
  if (options.write) {
    const { backup, kept } = writeMerged(client, launch);
    if (kept.length > 0) say(`kept from the earlier entry: ${kept.join(' ')}. Edit the file to take any of it out.`);
    say(`wrote ${client.file}${backup ? `, after a backup to ${backup}` : ''}. Restart the client.`);
  } else {
    process.stdout.write(merged(client, '', launch).text);
    say(`this belongs in ${client.file}; --write merges it in`);
  }
}
