import { beforeAll, expect, test } from 'vitest';
import { packArchive } from '../../src/fs-guard/repack.ts';
import { buffer } from 'node:stream/consumers';
import { type Agent, eras } from '../support/agent.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';

const installation = new Installation({ PYMCP_TOKENS: tokensOf('ann') });
let server: HttpServer;
let agent: Agent;
beforeAll(async () => {
  server = await HttpServer.start(installation, { mode: 'sse' });
  agent = await server.connect('ann');
});

const linkTo = async (path: string): Promise<string> => (await agent.must('export_file', { path })).location;

test("a download by link is recorded as one, and every line of HTTP has the client's address", async () => {
  await agent.write('report', 'first');
  const headers = { 'x-forwarded-for': '203.0.113.7' };
  expect(await (await fetch(await linkTo('report'), { headers })).text()).toBe('first');
  await server.fetch('ann', '/api/sessions/default/files/report');
  for (const options of [...eras.map((era) => ({ era })), { era: 'older' as const, sse: true }])
    await (await server.connect('ann', options)).must('list_jobs');
  await expect.poll(() => installation.audit().filter(({ tool }) => tool === 'list_jobs')).toHaveLength(3);
  expect(installation.audit().filter(({ event }) => event === 'transfer')).toMatchObject([
    { via: 'link', forwarded_for: '203.0.113.7', bytes: 5 },
    { via: 'http' },
  ]);
  expect([...new Set(installation.audit().map(({ address }) => address))]).toEqual(['127.0.0.1']);
});

test('the secret of a link opens no other route', async () => {
  await agent.write('private', 'private');
  const { url } = await agent.must('request_upload');
  for (const link of [await linkTo('report'), url]) {
    const secret = /links\/(\w+)/.exec(link)?.[1];
    const answer = await server.fetch(undefined, `/api/sessions/default/files/links/${secret}/..%2F..%2Fprivate`);
    expect(answer.status).toBe(401);
  }
  expect((await fetch(await linkTo('report'), { method: 'PUT', body: 'x' })).status).toBe(404);
});

test.each(['d/f', 'd'])('a link to %s serves what was exported, or says that it has changed', async (path) => {
  await agent.write('d/f', 'first');
  const link = await linkTo(path);
  const inPlace = (text: string) =>
    agent.value(
      `import os; was = os.stat('d/f'); open('d/f', 'r+').write('${text}'); os.utime('d/f', ns=(0, was.st_mtime_ns))`,
    );
  await inPlace('other');
  const refused = await fetch(link);
  expect([refused.status, await refused.text()]).toEqual([
    409,
    expect.stringContaining('has changed since it was exported'),
  ]);
  await inPlace('first');
  expect(await (await fetch(link)).text()).toContain('first');
});

test('a file that changes in the middle of its download arrives short', async () => {
  await agent.value("open('big', 'wb').write(bytes(60 << 20))");
  const answer = await fetch(await linkTo('big'));
  await agent.value("with open('big', 'r+b') as file: file.seek(-1, 2); file.write(b'!')");
  await expect(answer.arrayBuffer()).rejects.toThrow('terminated');
});

test('an archive that is cut between two files is refused, even if the last ends in zeros', async () => {
  const whole = await buffer(
    packArchive([{ header: { name: 'a', type: 'file', size: 2048 }, content: [Buffer.alloc(2048)] }]),
  );
  const put = (body: Buffer) => server.fetch('ann', '/api/sessions/default/archive?path=up', { method: 'PUT', body });
  expect(await (await put(whole.subarray(0, -1024))).text()).toContain('no end marker');
  expect((await put(whole)).status).toBe(200);
});
