// @module-tag load
import { setTimeout as sleep } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { containersOf, removeContainersOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { saved } from '../support/variables.ts';
import { fingerprint } from '../support/probes.ts';

test('after each of 50 SIGKILLs during writes, every acknowledged write is whole, none is half done, and no container is left', async () => {
  const installation = new Installation();
  const content = (version: number) => `${version}\n`.padStart(8, '0').repeat(50_000);
  const [acknowledged, sent] = [
    [0, 0, 0],
    [0, 0, 0],
  ];
  const survey =
    'import os; {name: [len(lines := open(name).readlines()), *map(int, set(lines))] for name in os.listdir()}';
  for (const delay of [...fc.sample(fc.integer({ min: 0, max: 250 }), 50), undefined]) {
    const { agent, pid, ended } = await installation.start({ era: 'older' });
    if (acknowledged[0] === 0)
      for (const file of [0, 1, 2]) await agent.write(`${file}`, content((acknowledged[file] = sent[file] = 1)));
    const found: Record<string, number[]> = await agent.value(survey);
    expect(Object.keys(found)).toEqual(['0', '1', '2']);
    for (const [file, [lines, version, ...others]] of Object.values(found).entries()) {
      expect([lines, others]).toEqual([50_000, []]);
      expect([acknowledged[file], sent[file]]).toContain(version);
      acknowledged[file] = version as number;
    }
    if (delay === undefined) break;
    const write = async (file: number) => {
      for (;;) {
        const version = (sent[file] = (sent[file] as number) + 1);
        await agent.write(`${file}`, content(version));
        acknowledged[file] = version;
      }
    };
    const writers = Promise.allSettled([0, 1, 2].map(write));
    const before = [...acknowledged];
    await expect
      .poll(() => acknowledged.every((version, file) => version !== before[file]), { interval: 5 })
      .toBe(true);
    await sleep(delay);
    process.kill(pid, 'SIGKILL');
    await Promise.all([writers, ended]);
    await expect.poll(() => containersOf(installation.id)).toEqual([]);
  }
  expect(Math.min(...acknowledged)).toBeGreaterThan(50);
});

test('a crash during a checkpoint or a restore leaves a state from which the next call recovers whole', {
  tags: ['smoke', 'promise-14'],
}, async () => {
  const installation = new Installation({ PYMCP_POLICY: 'trusted' });
  const agent = await installation.serve();
  const fill =
    "import os\nfor n in range(600):\n  os.makedirs(f'd{n % 9}', exist_ok=True); open(f'd{n % 9}/{n}', 'wb').write(os.urandom(30_000))";
  const crashDuring = async (call: Promise<unknown>, ms: number) => {
    await sleep(ms);
    await removeContainersOf(installation.id);
    await call;
  };
  await agent.value(fill);
  const before = await fingerprint(agent);
  const { duration_ms } = await agent.must('execute_python', { code: fill });
  await agent.must('undo', { confirm: true });
  for (const share of fc.sample(fc.double({ min: 0.5, max: 2, noNaN: true }), 6)) {
    const [latest] = (await agent.must('inspect_session', { include: ['checkpoints'] })).checkpoints;
    await agent.write('marker', '');
    await crashDuring(agent.python(fill), duration_ms * share);
    const after = await fingerprint(agent);
    const back = { confirm: true, checkpoint: latest.checkpoint + 1 };
    await crashDuring(agent.call('undo', back), duration_ms * share * 0.6);
    const recovered = await fingerprint(agent);
    expect([before, after]).toContain(recovered);
    if (recovered === after) await agent.must('undo', back);
    expect(await fingerprint(agent)).toBe(before);
  }
});

test('a kill during a save leaves the one before whole', async () => {
  const installation = new Installation(NO_POOL);
  const agent = await installation.serve();
  await agent.value('import numpy as np; n = 0; a = np.zeros(1)');
  await saved(agent);
  for (let round = 1; round <= 8; round++) {
    await agent.value(`n = ${round}; a = np.arange(n, 20_000_000 + n)`);
    await sleep(100 + 60 * round);
    await removeContainersOf(installation.id);
    await expect.poll(async () => (await agent.call('list_directory')).status).toBe('ok');
    const result = await agent.python('[n, bool(n == 0 or (a == np.arange(n, 20_000_000 + n)).all())]');
    expect(result.result_json?.[1], result.text).toBe(true);
    expect(result.text).not.toContain('Did not come back');
  }
});

test('a crash after the answer, while contents are being stored, keeps the change and the way back', async () => {
  const installation = new Installation({ ...NO_POOL, PYMCP_POLICY: 'trusted' });
  const agent = await installation.serve();
  const fill =
    "import os\nwith open('large', 'r+b') as f: f.write(os.urandom(150 << 20))\nfor n in range(900): open(str(n), 'wb').write(os.urandom(n))";
  await agent.value(`open('large', 'w')\n${fill}`);
  const before = await fingerprint(agent);
  const labels = [];
  for (const ms of [0, 100, 400]) {
    expect((await agent.python(fill)).changes.counts.modified).toBe(900);
    await sleep(ms);
    await removeContainersOf(installation.id);
    await expect.poll(async () => (await agent.call('list_directory')).status).toBe('ok');
    expect(await fingerprint(agent)).not.toBe(before);
    labels.push((await agent.must('inspect_session', { include: ['checkpoints'] })).checkpoints[0].call);
    await agent.must('undo', { confirm: true });
    expect(await fingerprint(agent)).toBe(before);
  }
  expect(labels).toContain('an interrupted call');
});
