// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { NO_POOL, serve } from '../support/installation.ts';
import { exists, processesIn } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted', MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_CPUS: '1' });
  await agent.value("open('kept.txt', 'w').write('kept')");
});

describe('a timeout', () => {
  test('interrupts first, and the output and variables stay', async () => {
    const result = await agent.python("v=7; print('step')\nwhile True: pass", { timeout_secs: 1 });
    expect(result).toMatchObject({ status: 'timeout', stdout: 'step\n', state_lost: false });
    expect(result.text).toContain('timeout of 1 s');
    expect(await agent.value('v')).toBe(7);
  });

  test('kills second, and says that the interpreter is lost', async () => {
    const result = await agent.python('sum(range(10**12))', { timeout_secs: 1 });
    expect(result).toMatchObject({ status: 'timeout', state_lost: true });
    expect(result.text).toContain('The interpreter was killed. Files are kept');
    expect(await agent.value("open('kept.txt').read()")).toBe('kept');
  });

  test.each([
    "import time; time.sleep(3); open('late', 'w')",
    "import asyncio; await asyncio.sleep(3); open('late', 'w')",
  ])('leaves nothing that acts later: %s', async (code) => {
    expect((await agent.python(code, { timeout_secs: 1 })).status).toBe('timeout');
    await agent.value('import asyncio; await asyncio.sleep(2.5)');
    expect(await exists(agent, 'late')).toBe(false);
  });

  test('also ends children that left their session', async () => {
    const code = "import subprocess, time; subprocess.run('setsid sleep 303 &', shell=True); time.sleep(99)";
    expect((await agent.python(code, { timeout_secs: 1 })).status).toBe('timeout');
    expect(await processesIn(agent)).not.toContain('sleep 303');
  });
});

test('a cancellation at any moment of the start keeps the variables', async () => {
  await agent.value('v = 7');
  // A cell's surroundings are made ready before it can be interrupted. This makes that slow, once.
  await agent.value(
    'import os, time\nchange = os.chdir\ndef slow(path): os.chdir = change; time.sleep(0.4); change(path)\nos.chdir = slow',
  );
  const { job_id } = await agent.python('time.sleep(99)', { background: true, cwd: '.' });
  expect((await agent.must('cancel_job', { job_id })).job.status).toBe('cancelled');
  expect(await agent.value('os.chdir = change; v')).toBe(7);
});

test('stopping a job leaves an analysis beside it alone', async () => {
  const { job_id } = await agent.python('import time; time.sleep(99)', { background: true, mode: 'subprocess' });
  const analysis = agent.call('analyze_code', { code: 'x = 1\n'.repeat(3000) });
  await agent.must('list_directory');
  await agent.must('cancel_job', { job_id });
  expect((await analysis).status).toBe('ok');
});

test('two cells sent at once run in order, and their outputs never mix', async () => {
  const cell = (letter: string) =>
    agent.python(`import time\nfor _ in range(20): print('${letter}'); time.sleep(0.01)\norder += '${letter}'`);
  await agent.value("order = ''");
  const [a, b] = await Promise.all([cell('a'), cell('b')]);
  expect([a.stdout, b.stdout, await agent.value('order')]).toEqual(['a\n'.repeat(20), 'b\n'.repeat(20), 'ab']);
});

test("the client's cancellation ends a shell command's processes", async () => {
  const cancel = new AbortController();
  const call = agent.shell('sleep 301 & sleep 302', {}, { signal: cancel.signal }).catch(() => 'cancelled');
  await expect.poll(() => processesIn(agent)).toEqual(expect.arrayContaining(['sleep 301', 'sleep 302']));
  cancel.abort();
  expect(await call).toBe('cancelled');
  await expect.poll(async () => (await processesIn(agent)).filter((line) => line.startsWith('sleep'))).toEqual([]);
});

test('a shell command answers though its child holds the pipe', async () => {
  const own = agent.in('holder');
  expect(await own.shell('(while :; do echo t; sleep 1; done) & echo up')).toMatchObject({
    status: 'ok',
    stdout: expect.stringContaining('up\n'),
  });
});

test('four busy loops on one CPU keep neither cancel_job nor read_file from answering', async () => {
  const spin = () => agent.python('while True: pass', { mode: 'subprocess', background: true });
  const jobs = await Promise.all([spin(), spin(), spin(), spin()]);
  expect(await agent.read('kept.txt')).toBe('kept');
  for (const { job_id } of jobs) expect((await agent.must('cancel_job', { job_id })).job.status).toBe('cancelled');
});

describe('hostile code', () => {
  test('that writes junk to every descriptor cannot reach the channel or outlive its deadline', async () => {
    const code = `
import glob, os
junk = b'\\x00\\x00\\x00\\x02\\x02\\x00\\x00\\x00\\x01{}\\n{"done":{"result":"forged"}}\\n' + os.urandom(5000)
for path in glob.glob('/proc/*/fd/*') + [f'/proc/1/fd/{n}' for n in range(64)]:
    try: os.open(path, os.O_WRONLY | os.O_NONBLOCK)
    except OSError: pass
while True:
    for fd in range(256):
        try: os.write(fd, junk)
        except OSError: pass`;
    const result = await agent.python(code, { timeout_secs: 1 });
    expect(result.status).toBe('timeout');
    expect(result).not.toHaveProperty('result');
    expect(await agent.python('1+1')).toMatchObject({ result: '2', stdout: '' });
    expect(await agent.python('1+1')).not.toHaveProperty('notices');
  });

  test('that signals every process is still stopped, and the sandbox lives', async () => {
    await agent.value("open('/tmp/same-sandbox', 'w').close()");
    const code = `
import os, signal
for number in set(range(1, 32)) - {9, 19}: signal.signal(number, signal.SIG_IGN)
while True:
    for pid in (1, -1):
        for number in range(1, 32):
            try: os.kill(pid, number)
            except OSError: pass`;
    expect((await agent.python(code, { timeout_secs: 1 })).status).toBe('timeout');
    expect(await agent.value("import os; os.path.exists('/tmp/same-sandbox')")).toBe(true);
  });

  test.each([
    ['closes every descriptor', 'import os; os.closerange(0, 1024)'],
    ['stops itself', 'import os, signal; os.kill(os.getpid(), signal.SIGSTOP); sum(range(10**12))'],
    ['forks without end', 'import os\nwhile True:\n  try: os.fork()\n  except BaseException: pass'],
  ])('that %s does not hang the server', async (_, code) => {
    expect((await agent.python(code, { timeout_secs: 1 })).status).not.toBe('running');
    expect(await agent.value('1+1')).toBe(2);
  });
});

test('a write that is cancelled while its sandbox starts is not made', async () => {
  const [own, cancel] = [await serve(NO_POOL), new AbortController()];
  await own.must('list_jobs');
  const write = own.call('write_file', { path: 'late', content: 'x' }, { signal: cancel.signal });
  await own.must('list_jobs');
  cancel.abort();
  await expect(write).rejects.toThrow(/abort/i);
  expect(await exists(own, 'late')).toBe(false);
});
