import { execFileSync } from 'node:child_process';
import { chmodSync, mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { folderWith } from '../test/support/cleanup.ts';
import { createBare, startAttached } from './bare.ts';
import { pymcp } from './client.ts';
import { check, interleave, type Row, row, timed, untilQuiet } from './measure.ts';
import { once } from 'node:events';

const RUNS_COMMANDS = `
import os, subprocess
while command := os.read(0, 2048): os.write(1, b'%d' % subprocess.run(command, shell=True, capture_output=True).returncode)`;

export async function projects(): Promise<Row[]> {
  const folder = folderWith();
  chmodSync(folder, 0o755);
  for (let at = 0; at < 10_000; at++) {
    mkdirSync(join(folder, `project/${at % 200}`), { recursive: true });
    writeFileSync(join(folder, `project/${at % 200}/${at}.py`), `def f${at}():\n    return ${at}\n`.repeat(80));
  }
  execFileSync('tar', ['-cf', 'project.tar', 'project'], { cwd: folder });
  const ours = await pymcp({ PYMCP_SHARES: join(folder, 'project') });
  const host = { Binds: [`${folder}:/share:ro`], Mounts: [{ Type: 'volume' as const, Source: '', Target: '/data' }] };
  const bare = await startAttached(await createBare(RUNS_COMMANDS, host));
  const command = (line: string) =>
    timed(async () => (bare.write(line), check(String((await once(bare, 'data'))[0]).endsWith('0'), line)));
  let count = 0;
  const seen = await interleave(5, {
    tar: () => command(`mkdir /data/${++count} && tar -xf /share/project.tar -C /data/${count}`),
    import: async () => {
      const session = `s${count}`;
      await ours.call('list_directory', { session });
      return timed(() => ours.call('import_files', { source: '/mnt/project', session }));
    },
    ripgrep: async () => (await untilQuiet(), command(`rg -n 'return 7777$' /data/${count}`)),
    quiet: untilQuiet,
    search: () =>
      timed(async () => {
        const args = { pattern: 'return 7777$', path: 'project', session: `s${count}` };
        check((await ours.call('search_files', args)).matches.length === 80, args);
      }),
  });
  return [
    row('Importing 10,000 files', seen.import, 'Extracting their tar in a bare container', seen.tar, { times: 2 }),
    row('Searching them', seen.search, 'ripgrep there', seen.ripgrep, { times: 1.2 }),
  ];
}
