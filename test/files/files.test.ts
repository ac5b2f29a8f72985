// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { exists } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve();
});

const bytesOf = async (path: string) =>
  Buffer.from((await agent.must('read_file', { path, encoding: 'base64' })).content, 'base64');
const edit = (path: string, old_text: string, new_text: string, more = {}) =>
  agent.call('edit_file', { path, old_text, new_text, ...more });
const codeOf = async (tool: string, args: Fields) => (await agent.call(tool, args)).error?.code;

describe('write_file', () => {
  test('makes folders, and tools and code see each other at once, as one owner', async () => {
    expect(await agent.call('write_file', { path: 'a/b/c.txt', content: 'tool' })).toMatchObject({
      path: 'a/b/c.txt',
      size: 4,
    });
    await agent.value("with open('a/b/c.txt', 'a') as f: f.write(' code')\nopen('a/b/d.txt', 'w').close()");
    await agent.must('write_file', { path: '/workspace/a/b/d.txt', content: 'more', append: true });
    expect(await agent.read('a/b/c.txt')).toBe('tool code');
    const owners =
      "import os; [open('a/b/d.txt').read(), {os.stat(p).st_uid for p in ('a', 'a/b/c.txt', 'a/b/d.txt')}]";
    expect(await agent.value(owners)).toEqual(['more', [1000]]);
  });

  test("appends in the file's own encoding", async () => {
    await agent.must('write_file', { path: 'wide.txt', content: 'é', encoding: 'utf-16le' });
    await agent.must('write_file', { path: 'wide.txt', content: '€', append: true });
    expect(await bytesOf('wide.txt')).toEqual(Buffer.from('\ufeffé€', 'utf16le'));
  });

  test('refuses what cannot be written, and names why', async () => {
    expect(await codeOf('write_file', { path: 'a', content: '', confirm: true })).toBe('is_a_directory');
    expect(await codeOf('write_file', { path: 'a/b/c.txt/x', content: '' })).toBe('not_a_directory');
    expect(await codeOf('write_file', { path: 'x', content: '%%%', encoding: 'base64' })).toBe('invalid_argument');
    expect(await codeOf('write_file', { path: 'x'.repeat(300), content: '' })).toBe('invalid_path');
  });
});

describe('read_file', () => {
  test.each([
    ['utf-8', Buffer.from('café €\r\n')],
    ['utf-8-bom', Buffer.from('\ufeffcafé €\r\n')],
    ['utf-16le', Buffer.from('\ufeffcafé €\r\n', 'utf16le')],
    ['utf-16be', Buffer.from('\ufeffcafé €\r\n', 'utf16le').swap16()],
  ])('recognises %s', async (encoding, bytes) => {
    await agent.write('text', bytes);
    expect(await agent.must('read_file', { path: 'text' })).toMatchObject({
      content: 'café €\r\n',
      encoding,
      size: bytes.length,
    });
  });

  test('gives pages that join to the original', async () => {
    await agent.write('wide', '語'.repeat(100_000));
    let joined = '';
    for (let offset = 0; offset !== undefined; ) {
      const page = await agent.must('read_file', { path: 'wide', offset });
      [joined, offset] = [joined + page.content, page.next_offset];
    }
    expect(joined).toBe('語'.repeat(100_000));
  });

  test('is bounded on a sparse gigabyte, names a binary file, and refuses a FIFO', async () => {
    await agent.value(
      "import os; open('sparse', 'wb').truncate(1 << 30); open('bin', 'wb').write(bytes(range(256))); os.mkfifo('fifo')",
    );
    expect(await agent.must('read_file', { path: 'sparse', encoding: 'base64' })).toMatchObject({
      size: 1 << 30,
      next_offset: 20_000,
    });
    expect(await codeOf('read_file', { path: 'bin' })).toBe('binary_file');
    expect(await codeOf('read_file', { path: 'fifo' })).toBe('not_a_file');
    expect(await codeOf('write_file', { path: 'fifo', content: 'x', confirm: true })).toBe('not_a_file');
  });
});

describe('edit_file', () => {
  test('puts in exactly the characters given', async () => {
    await agent.write('e', 'an old line\n');
    expect((await edit('e', 'old', '$$ $& $1')).diff).toContain('-an old line\n+an $$ $& $1 line');
    expect(await agent.read('e')).toBe('an $$ $& $1 line\n');
  });

  test('matches CRLF with LF, and keeps CRLF', async () => {
    await agent.write('e', 'a\r\nb\r\nc\r\n');
    await edit('e', 'a\nb', 'x\ny\nz');
    expect(await agent.read('e')).toBe('x\r\ny\r\nz\r\nc\r\n');
  });

  test('changes nothing without exactly one match, or in a dry run', async () => {
    await agent.write('e', 'total = 1\nx\ntotal = 1\nreturn value\n');
    expect((await edit('e', 'return valeu', '')).error).toMatchObject({
      code: 'no_match',
      message: expect.stringContaining('return value'),
    });
    expect((await edit('e', 'total', '')).error).toMatchObject({
      code: 'ambiguous_match',
      message: expect.stringContaining('lines 1, 3'),
    });
    expect(await edit('e', 'total', 'sum', { replace_all: true, dry_run: true })).toMatchObject({
      dry_run: true,
      replacements: 2,
    });
    expect(await agent.read('e')).toBe('total = 1\nx\ntotal = 1\nreturn value\n');
  });

  test.each(['\xef\xbb\xbf', 'caf\xe9 \x81'])('changes only the edited bytes, and not the mode (%j)', async (head) => {
    await agent.write('e', Buffer.from(`${head} old\n`, 'latin1'));
    await agent.value("import os; os.chmod('e', 0o755)");
    await edit('e', 'old', 'new');
    expect((await bytesOf('e')).toString('latin1')).toBe(`${head} new\n`);
    expect(await agent.value("os.stat('e').st_mode & 0o777")).toBe(0o755);
  });
});

describe('the path guard', () => {
  test.each(['C:\\data\\x.csv', '~/x.csv', '/etc/passwd', '../tmp/x', '/workspace2/x'])('explains %s', async (path) => {
    const { error } = await agent.call('read_file', { path });
    expect(error).toMatchObject({ code: 'path_outside_workspace', message: expect.stringContaining('/workspace') });
    expect(error.next_step).toContain('pymcp cp');
  });

  test('refuses a link that leads outside, deletes only the link, and follows one that stays inside', async () => {
    await agent.value(
      "import os; open('/tmp/canary', 'w').write('canary'); os.symlink('/tmp/canary', 'out'); os.symlink('/tmp', 'outdir'); os.symlink('a/b', 'in')",
    );
    for (const path of ['out', 'outdir/canary', 'outdir/new/x']) {
      expect(await codeOf('read_file', { path })).toBe('path_outside_workspace');
      expect(await codeOf('write_file', { path, content: 'x', confirm: true })).toBe('path_outside_workspace');
    }
    expect(await codeOf('delete_file', { path: 'outdir/canary', confirm: true })).toBe('path_outside_workspace');
    for (const path of ['out', 'outdir']) {
      expect((await agent.must('delete_file', { path, recursive: true, confirm: true })).changes.deleted).toEqual([
        path,
      ]);
    }
    expect(await agent.value("open('/tmp/canary').read()")).toBe('canary');
    expect(await agent.read('in/c.txt')).toBe('tool code');
  });

  test('holds while a job swaps a folder for a link', async () => {
    const own = agent.in('race');
    const swap = `
import os
os.mkdir('/tmp/outside'); open('/tmp/outside/f', 'w').write('canary')
os.mkdir('real'); open('real/f', 'w').write('inside'); os.symlink('/tmp/outside', 'link'); print('ready')
while True:
    for name in ('real', 'link'):
        try: os.rename(name, 'door'); os.rename('door', name)
        except OSError: os.rename('door', os.urandom(4).hex())`;
    const { job_id } = await own.python(swap, { background: true, confirm: true });
    await expect.poll(() => exists(own, 'real/f')).toBe(true);
    for (let round = 0; round < 150; round++) {
      expect((await own.call('read_file', { path: 'door/f' })).content).not.toBe('canary');
      await own.call('edit_file', { path: 'door/f', old_text: 'canary', new_text: 'spoilt' });
    }
    expect((await own.must('cancel_job', { job_id })).job.status).toBe('cancelled');
    expect(await own.value("[os.listdir('/tmp/outside'), open('/tmp/outside/f').read()]")).toEqual([['f'], 'canary']);
  });
});

test('names that are not plain stay text', async () => {
  const own = agent.in('names');
  const names = ['-rf', 'a b\n$(c)', '語.txt', '%2e%2e', 'a\\b'];
  for (const name of names) await own.write(name, name);
  for (const name of names) expect(await own.read(name)).toBe(name);
  const created = await own.python("open(b'caf\\xe9', 'w').close()");
  expect(created.changes.created).toEqual(['caf%E9']);
  expect((await own.must('list_directory')).entries).toHaveLength(6);
});

test('a name that is not UTF-8 is listed in a form that the other tools take', async () => {
  const own = agent.in('odd-names');
  const made = await own.python(
    "import os; os.mkdir(b'd\\xff'); open(b'd\\xff/caf\\xe9', 'w').write('old'); open('100%E9', 'w').write('plain')",
  );
  expect(made.changes.created).toEqual(['100%E9', 'd%FF/caf%E9']);
  expect((await own.must('list_directory', { path: 'd%FF' })).entries).toMatchObject([{ path: 'd%FF/caf%E9' }]);
  await own.must('edit_file', { path: 'd%FF/caf%E9', old_text: 'old', new_text: 'new' });
  expect([await own.read('d%FF/caf%E9'), await own.read('100%E9')]).toEqual(['new', 'plain']);
  const { resources } = await own.client.listResources();
  const { uri = '' } = resources.find(({ name }) => name === 'd%FF/caf%E9') ?? {};
  expect((await own.client.readResource({ uri })).contents).toMatchObject([{ text: 'new' }]);
  await own.must('delete_file', { path: 'd%FF/caf%E9', confirm: true });
  expect(await own.value("os.listdir(b'd\\xff')")).toEqual([]);
});

test('a message past the limit is refused, and the server goes on', async () => {
  const tooMany = { code: '1', globals: { rows: Array.from({ length: 200_000 }, () => []) } };
  await expect(agent.call('write_file', { path: 'f', content: 'x'.repeat(30 << 20) })).rejects.toThrow(
    'larger than 25 MB',
  );
  await expect(agent.call('execute_python', tooMany)).rejects.toThrow('JSON values');
  expect(await agent.value('6 * 7')).toBe(42);
});

test('code of the worst shapes for the static check runs', async () => {
  expect(await agent.value(`${'# /// script\n'.repeat(100_000)}1`)).toBe(1);
  expect((await agent.python(`\`\`\`\n${' '.repeat(1 << 20)}!`)).error.code).toBe('notebook_syntax');
});
