import { realpathSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { readHostNetwork } from '../../src/gateway/host-settings.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { folderWith } from '../support/cleanup.ts';
import { run } from '../support/programs.ts';
import { copyOfCheckout } from '../support/tools.ts';
import { Machine } from './machine.ts';
import { startUsersContainer } from './users-docker.ts';

test("the README's first command takes a clone to a result in gVisor, asks once, and harms nothing", async () => {
  const { certificates, index } = readHostNetwork(await loadSettings(process.env));
  const registry = (await run('npm', ['config', 'get', 'registry'])).trim();
  const files = folderWith({
    'usr/local/share/ca-certificates/host.crt': certificates,
    'home/ann/.npmrc': `registry=${registry}\ncafile=/etc/ssl/certs/ca-certificates.crt\n`,
    'home/ann/pymcp/.keep': '',
    ...(index && { 'etc/pip.conf': `[global]\nindex-url = ${index}\n` }),
  });
  await copyOfCheckout(join(files, 'home/ann/pymcp'));
  // Debian's own npm is some hundreds of packages.
  const npm = dirname(dirname(realpathSync((await run('which', ['npm'])).trim())));
  await run(
    'sh',
    ['-ec', 'mkdir -p opt usr/local/bin; cp -r "$0" opt/npm; ln -s /opt/npm/bin/npm-cli.js usr/local/bin/npm', npm],
    {
      cwd: files,
    },
  );
  const machine = await Machine.boot(files, { online: true });
  await machine.must('root', 'cat /usr/local/share/ca-certificates/host.crt >/etc/ssl/certs/ca-certificates.crt');
  const expectNoHarm = await startUsersContainer(machine);

  const { code, stdout } = await machine.onTerminal('ann', 'cd pymcp && npm run demo');
  expect(stdout).toMatch(/will install, as root[^]*\{'Lima': 4, 'Oslo': 8\}\s+gVisor: True \| uid: 1000/);
  expect([code, stdout.split('[y/N]').length - 1]).toEqual([0, 1]);
  await expectNoHarm();
});
