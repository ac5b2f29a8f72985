import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { bareImage, imageWithoutSqlite } from '../support/images.ts';
import { source, wheel } from '../support/distributions.ts';
import { TestIndex } from '../support/index-server.ts';
import { serve } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  const files = [
    wheel('lib', '1.0'),
    wheel('lib', '2.0'),
    wheel('app', '1.0', { requires: ['lib'] }),
    source('pure', "open('/workspace/built', 'w').close()"),
  ];
  const environments = {
    '3.14': { image: await bareImage('3.14'), description: 'Nothing but pip.' },
    '3.10': { image: await bareImage('3.10') },
    absent: { image: 'no-such-image:1' },
  };
  agent = await serve({ PYMCP_INDEX_URL: (await TestIndex.start(files)).url }, { environments });
  for (const name of ['3.14', '3.10']) await agent.value('1', { session: name, environment: name });
});

test('they are listed with their Python and packages', async () => {
  const [usual, other, , absent] = (await agent.must('list_environments')).environments;
  expect(usual).toMatchObject({
    name: 'default',
    packages: expect.arrayContaining([expect.objectContaining({ name: 'pandas' })]),
  });
  expect(other).toMatchObject({ name: '3.14', python_version: expect.stringMatching(/^3\.14/) });
  expect(absent.problem).toContain('no-such-image:1');
});

test('an image whose Python lacks sqlite3 is refused by that name', async () => {
  const { error } = await (await serve({ PYMCP_IMAGE: await imageWithoutSqlite() })).python('1');
  expect(error).toMatchObject({ code: 'not_in_image', message: expect.stringContaining('lacks the `sqlite3` module') });
});

test('a session stays in its own', async () => {
  expect((await agent.in('3.14').python('1', { environment: 'default' })).error.code).toBe('environment_mismatch');
  expect((await agent.python('1', { session: 'new', environment: 'nope' })).error.message).toContain(
    'default, 3.14, 3.10, absent',
  );
});

test.each(['3.14', '3.10'])('on CPython %s, a pool, a traceback, a dry run and undo work', async (name) => {
  const bare = agent.in(name);
  expect((await bare.python('import asyncio; await asyncio.sleep(0); 1/0')).exception.traceback).toMatch(
    /^Traceback.*\n  File "<cell/,
  );
  const code =
    'import multiprocessing\ndef sq(n): return n * n\nwith multiprocessing.Pool(2) as p: r = p.map(sq, [2, 3])\nopen("f", "w").close(); r';
  expect(await bare.value(code)).toEqual([4, 9]);
  expect((await bare.python('import os; os.remove("f")', { dry_run: true })).changes.deleted).toEqual(['f']);
  await bare.must('undo', { confirm: true });
  expect(await exists(bare, 'f')).toBe(false);
});

test.each(['3.14', '3.10'])(
  'on CPython %s, pip installs where there is no uv, and builds nothing in a dry run',
  async (name) => {
    const bare = agent.in(name);
    const install = (packages: string[], more: Fields = {}) =>
      bare.must('install_packages', { packages, confirm: true, ...more });
    expect(await install(['pure', 'lib==1.0'], { dry_run: true })).toMatchObject({
      unresolved: ['pure'],
      installed: [{ name: 'lib', version: '1.0' }],
    });
    expect(await exists(bare, 'built')).toBe(false);
    await install(['pure', 'lib==1.0']);
    expect((await install(['app'])).installed).toEqual([{ name: 'app', version: '1.0' }]);
    expect((await install(['lib==2.0'])).removed).toEqual([{ name: 'lib', version: '1.0' }]);
    expect(await bare.value('import app, lib, pure; lib.VERSION')).toBe('2.0');
  },
);

test("analyze_code takes its syntax from the session's own CPython, and says what an image cannot check", async () => {
  const code = 't"template strings came with 3.14"';
  expect(await agent.must('analyze_code', { code })).toMatchObject({
    compiles: false,
    findings: [{ check: 'syntax', line: 1 }],
  });
  expect(await agent.in('3.14').must('analyze_code', { code })).toMatchObject({
    compiles: true,
    unavailable: ['security', 'style', 'complexity'],
  });
});
