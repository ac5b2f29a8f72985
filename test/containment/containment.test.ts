// @module-tag kubernetes
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation({
  PYMCP_POLICY: 'trusted',
  HOST_SECRET: 'canary-value',
  MCP_ALLOW_SYSTEM_ACCESS: 'true',
});
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve();
  await agent.value(`
import ctypes, errno, os
libc = ctypes.CDLL(None, use_errno=True)
def failure(action):
    try:
        return action() == -1 and errno.errorcode[ctypes.get_errno()]
    except OSError as error:
        return errno.errorcode[error.errno]`);
});

test('health_check proves gVisor and seccomp', async () => {
  const health = await agent.must('health_check');
  expect(health, health.text).toMatchObject({ healthy: true, isolation: { seccomp: true } });
  const names = ['engine', 'image', 'isolation', 'python', 'packages', 'disk', 'memory', 'variables', 'configuration'];
  expect(health.checks.map(({ name }: { name: string }) => name)).toEqual(names);
});

test('the seccomp profile binds for code and for its children', async () => {
  expect(
    await agent.value('[failure(lambda: libc.ptrace(0, 0, 0, 0)), failure(lambda: libc.klogctl(10, None, 0))]'),
  ).toEqual(['EPERM', 'EPERM']);
  expect((await agent.shell('dmesg')).stderr).toContain('Operation not permitted');
});

test('there is no network device but loopback, which is localhost', async () => {
  expect(await agent.value("import socket; socket.gethostbyname('localhost')")).toBe('127.0.0.1');
  expect(await agent.value('import socket; [name for _, name in socket.if_nameindex()]')).toEqual(['lo']);
});

test('code is unprivileged, and cannot become more', async () => {
  const code = `
status = dict(line.split(':\\t') for line in open('/proc/self/status').read().splitlines() if ':\\t' in line)
[os.getresuid(), os.getresgid(), os.getgroups(), int(status['CapEff'], 16), int(status['CapPrm'], 16), libc.prctl(39, 0, 0, 0, 0), failure(lambda: os.setuid(0))]`;
  expect(await agent.value(code)).toEqual([[1000, 1000, 1000], [1000, 1000, 1000], [], 0, 0, 1, 'EPERM']);
  expect((await agent.shell('id -u')).stdout).toBe('1000\n');
});

test('the root is read-only', async () => {
  for (const path of ['/x', '/etc/passwd', '/usr/lib/x', '/var/tmp/x']) {
    expect(await agent.value(`failure(lambda: open('${path}', 'a'))`)).toMatch(/EROFS|EACCES/);
  }
  expect(await agent.value("bool(os.statvfs('/usr').f_flag & os.ST_RDONLY)")).toBe(true);
});

test('no variable, path or socket of the host is inside', async () => {
  const canary = join(folderWith({ canary: 'x' }), 'canary');
  const everything = await agent.shell(
    `env; cat /proc/*/environ /proc/mounts /proc/self/mountinfo /etc/hosts /etc/resolv.conf; find /run /var/run /mnt -type s; cat ${canary}`,
  );
  for (const text of ['canary-value', installation.stateDir, 'docker.sock', 'pymcp-engine'])
    expect(everything.stdout).not.toContain(text);
  expect(everything.stderr).toContain(`${canary}: No such file`);
  expect((await agent.call('read_file', { path: canary })).error.code).toBe('not_found');
});

test('code can neither signal the supervisor nor touch the history', async () => {
  await agent.write('a.txt', 'a');
  expect(await agent.value('failure(lambda: os.kill(1, 9))')).toBe('EPERM');
  for (const path of [
    '/var/lib/pymcp/history/record',
    '/var/lib/pymcp/claim.json',
    '/workspace/../var/lib/pymcp/claim.json',
    '/proc/1/mem',
  ]) {
    expect(await agent.value(`failure(lambda: open('${path}', 'rb'))`), path).toMatch(/EACCES|EPERM|ENOENT/);
    expect((await agent.call('read_file', { path })).status).toBe('failed');
  }
  const open = "[n for n in (0, 1, 2) if not failure(lambda: os.open(f'/proc/1/fd/{n}', os.O_WRONLY | os.O_NONBLOCK))]";
  expect(await agent.value(open)).toEqual([]);
});

test('sessions share nothing', async () => {
  await agent.value("secret = 1; open('mine', 'w'); open('/tmp/mine', 'w'); None");
  const code = "import os; ['secret' in globals(), os.listdir('.'), os.path.exists('/tmp/mine')]";
  expect(await agent.in('other').value(code)).toEqual([false, [], false]);
});
