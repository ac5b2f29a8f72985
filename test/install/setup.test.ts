import { createHash } from 'node:crypto';
import { chmodSync, readFileSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { randomName } from '../../src/base/files.ts';
import { packagePath } from '../../src/base/package.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { engine } from '../support/engine.ts';
import { debianImage } from '../support/images.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { SecondEngine } from '../support/second-engine.ts';
import { certificate, listen } from '../support/servers.ts';
import { newerDockerd } from '../support/tools.ts';

test("--packages bakes packages in, by the host's index and CA, which do not stay in the image", async () => {
  const tls = certificate();
  const index = await TestIndex.start([wheel('baked', '1.0')], { login: 'me:index-s3cret', tls, address: '127.0.0.1' });
  const [image, { docker }] = [`pymcp-python:test-${randomName(4)}`, await engine()];
  const installation = new Installation({
    PYMCP_IMAGE: image,
    PYMCP_INDEX_URL: index.url.replace('127.0.0.1', 'localhost'),
    PYMCP_CA_FILE: tls.caFile,
    no_proxy: 'localhost',
  });
  atEnd(() => docker.getImage(image).remove({ force: true }));
  const built = await installation.pymcp(['setup', '--packages', 'baked']);
  expect(built, built.stderr).toMatchObject({
    code: 0,
    stderr: expect.not.stringContaining('s3cret'),
  });
  index.down = true;
  const agent = await installation.serve();
  expect(await agent.value('import baked, pandas; baked.VERSION')).toBe('1.0');
  const search =
    "import os, subprocess; [os.path.exists('/host'), subprocess.getoutput('grep -rl s3cret /etc /usr/share/pymcp /usr/local/lib/*/*/baked* 2>/dev/null')]";
  expect(await agent.value(search)).toEqual([false, '']);
  expect(
    JSON.stringify([await docker.getImage(image).history(), await docker.getImage(image).inspect()]),
  ).not.toContain('s3cret');
  await agent.client.close();
});

test("doctor says when an image is another release's, and set-up brings it up to date", async () => {
  const [tag, { docker }] = [`test-${randomName(4)}`, await engine()];
  const container = await docker.createContainer({ Image: 'pymcp-python:latest' });
  const { Id } = await container.commit({ repo: 'pymcp-python', tag, changes: 'LABEL pymcp.recipe=earlier' });
  await container.remove();
  atEnd(() => docker.getImage(`pymcp-python:${tag}`).remove({ force: true }));
  const installation = new Installation({ PYMCP_IMAGE: `pymcp-python:${tag}` });
  expect((await installation.pymcp(['doctor'])).stdout).toMatch(/warn image .*out of date.*\n.*pymcp setup/);
  expect((await installation.pymcp(['setup'])).code).toBe(0);
  expect((await installation.pymcp(['doctor'])).stdout).toMatch(/ok +image/);
  await expect(docker.getImage(Id).inspect()).rejects.toThrow(/no such image/i);
});

test("gVisor's release is installed only if it matches its checksum", async () => {
  const { info, runtime } = await engine();
  const folder = folderWith();
  await run('sh', ['-c', 'cp "$0" runsc && tar -c runsc | bzip2 -1 >release', info.Runtimes?.[runtime]?.path ?? ''], {
    cwd: folder,
  });
  const release = readFileSync(join(folder, 'release'));
  let checksum = '0'.repeat(128);
  const { url } = await listen(({ url: path }, response) =>
    response.end(path?.endsWith('.sha512') ? `${checksum}  gvisor.tar.bz2\n` : release),
  );
  const installation = new Installation({ PYMCP_RUNSC_URL: url, PYMCP_RUNTIME: 'runsc-test' });
  const setUp = (...more: string[]) => installation.pymcp(['setup', '--runsc', 'latest', ...more]);
  expect(await setUp('--yes')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/as good as root[^]*does not match its checksum/),
  });
  checksum = createHash('sha512').update(release).digest('hex');
  expect(await setUp('--yes')).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('ready: gVisor (runsc-test)'),
  });
});

test('an ordinary user with sudo sets up, and then runs pymcp without it', async () => {
  const user = `pymcp-${randomName(3)}`;
  const home = folderWith();
  const rule = `/etc/sudoers.d/${user}`;
  await run('useradd', ['--home-dir', home, '--no-create-home', user]);
  const uid = (await run('id', ['-u', user])).trim();
  atEnd(() =>
    run('sh', [
      '-c',
      `rm -f ${rule} /etc/sudoers.d/pymcp-${uid}; sed -i /^${uid}$/d /etc/pymcp/users; setfacl -x u:${uid} /run/pymcp/docker.sock; userdel ${user}`,
    ]),
  );
  const copied = ['bin', 'dist', 'images', 'node_modules', 'package.json', 'policies', 'scripts', 'src'].map(
    packagePath,
  );
  await run('cp', ['-r', ...copied, process.execPath, home]);
  await run('chown', ['-R', user, home]);
  const as = (...args: string[]) =>
    run(
      'setsid',
      [
        '-w',
        'setpriv',
        `--reuid=${user}`,
        `--regid=${user}`,
        '--init-groups',
        join(home, 'node'),
        'bin/pymcp.js',
        ...args,
      ],
      { cwd: home, env: { HOME: home, PATH: '/usr/bin:/bin' } },
    );

  await expect(as('exec', '1')).rejects.toThrow('may not open the socket');
  await expect(as('setup', '--yes')).rejects.toThrow('none can be installed from here');
  writeFileSync(rule, `${user} ALL=(ALL) NOPASSWD: ALL\n`);
  await expect(as('setup')).rejects.toThrow('--yes');
  await as('setup', '--yes');
  writeFileSync(rule, '');
  expect(await as('exec', 'print(6 * 7)')).toBe('42\n');
  expect(await run('sudo', ['-l', '-U', user])).toMatch(/NOPASSWD: \S*engine.sh start\n$/);
});

test('on a Docker without runsc, the engine runs in a container, and shares work', async () => {
  const outer = await SecondEngine.start({
    command: await newerDockerd(),
    images: [await debianImage(), 'pymcp-python:latest'],
  });
  const share = folderWith({ 'a.csv': 'shared' });
  chmodSync(share, 0o755);
  const env = { PYMCP_DOCKER_HOST: outer.address, PYMCP_RUNTIME: '', PYMCP_SHARES: share, HOME: homedir() };
  const installation = new Installation(env);
  atEnd(() => outer.docker.getContainer('pymcp-engine').remove({ force: true }));
  const result = await installation.pymcp(['setup', '--yes']);
  expect(result.code, result.stderr.slice(-2000)).toBe(0);
  expect(result.stderr).toContain('is privileged');
  const agent = await installation.serve();
  expect(
    await agent.value(
      "import glob; [open(glob.glob('/mnt/*/a.csv')[0]).read(), 'gvisor' in open('/proc/cmdline').read()]",
    ),
  ).toEqual(['shared', true]);
  await agent.value("open('f', 'w').write('kept')", { session: 'kept' });
  await agent.client.close();

  // As after an upgrade of pymcp.
  const container = outer.docker.getContainer('pymcp-engine');
  const { Config, HostConfig } = await container.inspect();
  await container.remove({ force: true });
  await outer.docker.createContainer({
    ...Config,
    HostConfig,
    name: 'pymcp-engine',
    Labels: { 'pymcp.recipe': 'earlier' },
  });
  expect((await installation.pymcp(['doctor'])).stdout).toMatch(/warn engine .*out of date/);
  const again = await installation.pymcp(['setup', '--yes'], { env: { PYMCP_SHARES: '' } });
  expect(again).toMatchObject({ code: 0, stderr: expect.stringContaining('is out of date') });
  expect(await (await installation.serve()).in('kept').read('f')).toBe('kept');
});
