import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { randomName } from '../../src/base/files.ts';
import { readLine } from '../../src/launcher/protocol.ts';
import type { Fields } from '../support/agent.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { containersOf, engine, inVolume, volumesOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { startLauncher, throughLauncher } from '../support/launcher.ts';

const LIMITS = { memory_mb: 256, cpus: 1, disk_mb: 64, processes: 64, open_files: 512, tmp_mb: 8, shm_mb: 8 };
const server = randomName(6);
const newName = () => `pymcp-${randomName(10)}`;

/** A launcher, and the way in which a server that has gone wrong would speak to it. */
async function launcherWith(policy: Fields) {
  const installation = new Installation(NO_POOL, policy);
  await startLauncher(installation);
  const open = async (message: unknown) => {
    const connection = connect(throughLauncher(installation).PYMCP_LAUNCHER as string).on('error', () => {});
    atEnd(() => connection.destroy());
    connection.write(typeof message === 'string' ? message : `${JSON.stringify(message)}\n`);
    return { connection, ...((await readLine(connection, 1e6)) as Fields) } as Fields;
  };
  const volume = newName();
  await open({ op: 'create_volume', volume, server });
  const start = { op: 'start', volume, server, image: 'pymcp-python:latest', limits: LIMITS, shares: [] };
  return { installation, open, volume, start: { ...start, addsAddresses: false, hides: false } };
}

test('what is malformed or outside the policy starts nothing', { tags: ['promise-31'] }, async () => {
  const share = folderWith({ 'a.txt': 'a' });
  const policy = { shares: [share], limits: { memory_mb: 512 }, groups: { big: { limits: { memory_mb: 1024 } } } };
  const { installation, open, start } = await launcherWith(policy);
  const malformed = [
    'nonsense\n',
    '\n',
    'null\n',
    '[]\n',
    'GET /containers/json HTTP/1.1\r\n\r\n',
    'x'.repeat(70_000),
    { op: 'exec' },
    ...['runtime', 'command', 'CapAdd', 'HostConfig', 'env', 'isNew'].map((key) => ({ ...start, [key]: 'runc' })),
    ...['/', '../etc', 'pymcp-engine', `${start.volume}/..`, `${start.volume}\n`].map((volume) => ({
      ...start,
      volume,
    })),
    ...[0, -1, 1.5, '512', null].map((memory_mb) => ({ ...start, limits: { ...LIMITS, memory_mb } })),
    { ...start, limits: { ...LIMITS, cpus: 0 } },
    { ...start, shares: [{ hostPath: share, path: '/etc' }] },
    { op: 'create_volume', volume: newName(), server, DriverOpts: { device: '/' } },
  ];
  for (const message of malformed)
    expect([message, (await open(message)).error?.code]).toEqual([message, 'invalid_argument']);
  const outside = [
    { image: 'debian' },
    { image: 'pymcp-engine:latest' },
    ...['/', `${share}/..`, `${share}/`, join(share, 'a.txt')].map((path) => ({ shares: [path] })),
    ...Object.keys(LIMITS).map((name) => ({ limits: { ...LIMITS, [name]: name === 'cpus' ? 3 : 8000 } })),
    { limits: { ...LIMITS, memory_mb: 1025 } },
    { addsAddresses: true },
    { hides: true },
  ];
  for (const change of outside)
    expect([change, (await open({ ...start, ...change })).error?.code]).toEqual([change, 'forbidden']);
  expect((await open({ op: 'describe', image: 'debian' })).error.code).toBe('forbidden');
  await fc.assert(
    fc.asyncProperty(fc.constantFrom('image', 'limits', 'volume', 'op'), fc.jsonValue(), async (key, value) =>
      Boolean((await open({ ...start, [key]: value })).error),
    ),
  );
  expect(await containersOf(installation.id)).toEqual([]);
  expect(await volumesOf(installation.id)).toHaveLength(1);

  const allowed = await open({ ...start, shares: [share], limits: { ...LIMITS, memory_mb: 1024 } });
  const [made] = await Promise.all((await containersOf(installation.id)).map((each) => each.inspect()));
  expect(made?.HostConfig).toMatchObject({ Runtime: (await engine()).runtime, NetworkMode: 'none', Memory: 2 ** 30 });
  expect(made?.HostConfig.CapAdd.join()).not.toMatch(/ADMIN/);
  expect(made?.Mounts.find(({ Source }) => Source === share)?.RW).toBe(false);
  allowed.connection.destroy();
  await expect.poll(() => containersOf(installation.id)).toEqual([]);
});

test("it touches no container or volume that is not the installation's", { tags: ['promise-31'] }, async () => {
  const { installation, open, start } = await launcherWith({ preset: 'default' });
  const [{ docker, runtime }, neighbour] = [await engine(), new Installation()];
  const [Labels, volume, name] = [{ 'pymcp.installation': neighbour.id }, newName(), newName()];
  await docker.createVolume({ Name: volume, Labels });
  const HostConfig = { Runtime: runtime, NetworkMode: 'none', Binds: [`${name}:/v`] };
  await open({ op: 'create_volume', volume: name, server });
  const { id } = await docker.createContainer({ name, Image: start.image, Cmd: ['true'], Labels, HostConfig });

  await open({ op: 'create_volume', volume, server });
  expect((await open({ op: 'has_volume', volume })).ok).toBe(false);
  expect(JSON.stringify((await open({ op: 'list_volumes' })).ok)).not.toContain(volume);
  for (const each of [volume, name]) {
    expect((await open({ ...start, volume: each })).error).toBeDefined();
    await open({ op: 'remove_volume', volume: each });
  }
  for (const sandbox of [id, name]) await open({ op: 'remove', sandbox });
  expect(await containersOf(installation.id)).toEqual([]);
  expect((await containersOf(neighbour.id)).map((each) => each.id)).toEqual([id]);
  expect((await volumesOf(neighbour.id)).map(({ Name }) => Name)).toEqual([volume]);
});

test.each(['workspace', 'packages'])(
  'a link in the place of %s is never mounted',
  { tags: ['promise-31'] },
  async (folder) => {
    const { installation, open, start, volume } = await launcherWith({ preset: 'default' });
    await inVolume(volume, `ln -s ${folderWith({ 'private.txt': 'private' })} ${folder}`);
    expect((await open(start)).error).toMatchObject({
      code: 'volume_damaged',
      message: expect.stringContaining(folder),
    });
    expect(await containersOf(installation.id)).toEqual([]);
  },
);

test('either side can be killed and come back, with no sandbox left and no work lost', {
  tags: ['promise-31'],
}, async () => {
  const installation = new Installation({ PYMCP_MEMORY_MB: '256' });
  const [launcher, env] = [await startLauncher(installation), throughLauncher(installation)];
  const first = await installation.start({ env });
  await first.agent.value("open('f', 'w').write('kept'); rows = [1, 2]");
  // A fork waits for the variables to be saved.
  await first.agent.must('fork_session', { name: 'twin' });
  expect((await first.agent.must('health_check')).checks[0].detail).toContain('through the launcher');

  launcher.kill('SIGKILL');
  await once(launcher, 'exit');
  await expect.poll(() => containersOf(installation.id)).toEqual([]);
  expect((await first.agent.python('1')).error).toMatchObject({ code: 'engine_unavailable', retryable: true });
  const waiting = first.agent.value("[open('f').read(), rows]");
  await startLauncher(installation);
  expect(await waiting).toEqual(['kept', [1, 2]]);

  await first.agent.python("open('g', 'w').write('too')\nwhile True: pass", { wait_secs: 1 });
  process.kill(first.pid, 'SIGKILL');
  await expect.poll(() => containersOf(installation.id)).toEqual([]);
  const second = await installation.serve({ env });
  expect(await second.value("[open('f').read(), open('g').read(), rows]")).toEqual(['kept', 'too', [1, 2]]);
  expect(await second.value("len(__import__('hashlib').md5(b'').hexdigest() + 'x' * 5_000_000)")).toBe(5_000_032);
  expect((await second.python("b = b'x' * (600 << 20)")).status).toBe('out_of_memory');
});

test("it takes neither a running launcher's socket nor a file", async () => {
  const { installation, open, start } = await launcherWith({ preset: 'default' });
  await open(start);
  await expect(startLauncher(installation)).rejects.toThrow('Another launcher');
  expect(await containersOf(installation.id)).toHaveLength(1);
  const env = { PYMCP_LAUNCHER: installation.env.PYMCP_POLICY as string };
  expect((await installation.pymcp(['launcher'], { env })).stderr).toContain('other than a socket');
});

test('it follows its own copy of the policy, and keeps the last good one', async () => {
  const { installation, open, start } = await launcherWith({ limits: { memory_mb: 128 } });
  const save = (text: string) => writeFileSync(installation.env.PYMCP_POLICY as string, text);
  for (const text of ['', 'limits: [', 'limits:\n  memory_mb: 999', 'shares: [missing]\n']) {
    save(text);
    expect((await open(start)).error.message).toContain('`limits.memory_mb` of 256, as its largest is 128');
  }
  save('limits: { memory_mb: 256 }\n');
  expect((await open(start)).ok.imageId).toMatch(/^sha256:/);
});
