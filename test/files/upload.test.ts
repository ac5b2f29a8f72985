// @module-tag kubernetes
import { request } from 'node:http';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { run } from '../support/programs.ts';
import { Repository } from '../support/repository.ts';

const installation = new Installation({ PYMCP_DISK_MB: '64' });
let agent: Agent;
beforeAll(async () => {
  agent = (await installation.serve()).in('s');
});

/** With the name as it is written, which fetch would tidy. */
function put(url: string, name: string, body = 'x', length = body.length): Promise<number | undefined> {
  const { port, pathname } = new URL(url);
  return new Promise((resolve, reject) =>
    request(
      { host: '127.0.0.1', port, method: 'PUT', path: pathname + name, headers: { 'content-length': length } },
      (answer) => resolve(answer.resume().statusCode),
    )
      .on('error', reject)
      .end(body),
  );
}

test("files that come by a link are named in the model's next result, and one undo takes them back", async () => {
  const { url } = await agent.must('request_upload', { path: 'in' });
  await run('curl', ['-fsS', '--noproxy', '*', '-T', join(folderWith({ 'a b.csv': 'a' }), 'a b.csv'), url]);
  expect(await put(url, '/sub/%C3%A9%25.txt', 'b')).toBe(200);
  expect(await agent.python("open('in/a b.csv').read()")).toMatchObject({
    result: "'a'",
    notices: ['The user has uploaded in/a b.csv, in/sub/é%.txt.'],
  });
  expect((await agent.must('undo', { confirm: true })).changes.deleted).toEqual(['in/a b.csv', 'in/sub/é%.txt']);
});

test('a link only adds, below its folder and within the disk limit', async () => {
  await agent.value(
    "import os; os.makedirs('box'); open('box/there', 'w').write('mine'); os.symlink('..', 'box/up'); os.symlink('../new', 'box/dangling')",
  );
  const { url } = await agent.must('request_upload', { path: 'box' });
  for (const name of ['there', '..%2Ff', 'up/f', 'dangling', 'there/f', '', 'a%00'])
    expect(await put(url, name), name).toBe(400);
  expect(await put(url, '../f')).toBe(401);
  expect(await put(url, 'large', 'x', 65 << 20)).toBe(507);
  expect(await put(url.replace(/\w\/$/, 'x/'), 'f')).toBe(401);
  expect(await (await fetch(`${url}there`)).text()).not.toContain('mine');
  expect((await agent.must('list_directory', { recursive: true })).entries).toHaveLength(4);
  expect(await agent.read('box/there')).toBe('mine');
  expect((await agent.call('read_file', { path: '/Users/me/a.csv' })).error.next_step).toContain('request_upload');
});

test('`pymcp diff` gives what changed since `pymcp cp`, and `cp --dry-run` what a copy would replace', async () => {
  const repository = new Repository({ 'a.py': 'one\n', 'b.py': 'b\n' });
  const cp = async (...args: string[]) => (await installation.pymcp(['cp', ...args])).stdout;
  expect(await cp('--dry-run', repository.folder, 's:')).toContain('create  repo/a.py\n');
  await cp(repository.folder, 's:');
  await agent.must('edit_file', { path: 'repo/a.py', old_text: 'one', new_text: 'two' });
  expect(await cp('--dry-run', repository.folder, 's:')).toContain('replace repo/a.py\n');
  expect(await cp('--dry-run', 's:repo/.', repository.folder)).toBe(`replace ${repository.path('a.py')}\n`);
  repository.apply((await installation.pymcp(['diff', 's:repo'])).bytes);
  expect(repository.git('status', '--short') + repository.read('a.py')).toBe(' M a.py\ntwo\n');
  expect((await installation.pymcp(['apply', 's:repo'])).stderr).toContain('git apply');
});
