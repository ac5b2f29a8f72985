// @module-tag kubernetes
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted', MCP_ALLOW_SYSTEM_ACCESS: 'true' });
  await agent.value('import ctypes, mmap, os, shutil, subprocess');
});

async function changesOf(code: string) {
  const { created, modified, deleted } = (await agent.must('execute_python', { code })).changes;
  return { created, modified, deleted };
}
const only = (some: object) => ({ created: [], modified: [], deleted: [], ...some });

test('by Python, C code and a child are all reported', async () => {
  expect(await changesOf("os.makedirs('d/e'); open('d/e/a', 'w').write('a'); os.mkdir('empty')")).toEqual(
    only({ created: ['d/e/a', 'empty/'] }),
  );
  expect(await changesOf("ctypes.CDLL(None).truncate(b'd/e/a', 0)")).toEqual(only({ modified: ['d/e/a'] }));
  expect(await changesOf("subprocess.run('mv d moved', shell=True)")).toEqual(
    only({ created: ['moved/e/a'], deleted: ['d/e/a'] }),
  );
  expect((await agent.shell('echo x >> moved/e/a')).changes.modified).toEqual(['moved/e/a']);
  expect(await changesOf("os.chmod('moved/e/a', 0o600)")).toEqual(only({ modified: ['moved/e/a'] }));
});

test('through a memory map or a descriptor from an earlier call are reported', async () => {
  await agent.value("f = open('mapped', 'w+b', buffering=0); f.write(bytes(4096)); m = mmap.mmap(f.fileno(), 0)");
  expect(await changesOf('m[0] = 1')).toEqual(only({ modified: ['mapped'] }));
  expect(await changesOf('m[0]')).toEqual(only({}));
  expect(await changesOf('m[1] = 2; m.close()')).toEqual(only({ modified: ['mapped'] }));
  expect(await changesOf("f.write(b'x'); f.close()")).toEqual(only({ modified: ['mapped'] }));
});

test('through a hard link are reported under every name', async () => {
  await agent.value("open('one', 'w').write('1'); os.link('one', 'two')");
  expect(await changesOf("open('two', 'a').write('2')")).toEqual(only({ modified: ['one', 'two'] }));
  expect(await changesOf("os.link('one', 'passing'); open('passing', 'a').write('3'); os.remove('passing')")).toEqual(
    only({ modified: ['one', 'two'] }),
  );
});

test('that cancel out are none', async () => {
  const code =
    "open('scratch', 'w').write('x'); os.remove('scratch'); text = open('one').read(); open('one', 'w').write(text)";
  expect(await changesOf(code)).toEqual(only({}));
});

test('to a large file are listed before they are stored, and each call is still undone exactly', async () => {
  const sum = () => agent.value("import zlib; zlib.crc32(open('large', 'rb').read())");
  const sums = [];
  await agent.value("open('large', 'wb').write(os.urandom(40 << 20))");
  const calls = [
    "with open('large', 'ab') as f: f.write(b'line')",
    "with open('large', 'r+b') as f: f.seek(30 << 20); f.write(b'middle')",
    "with open('large', 'r+b') as f, mmap.mmap(f.fileno(), 0) as m: m[9 << 20] ^= 1",
  ];
  for (const code of calls) {
    const { changes, stdout } = await agent.python(
      `import zlib; print(zlib.crc32(open('large', 'rb').read()))\n${code}`,
    );
    expect(changes.modified).toEqual(['large']);
    sums.unshift(Number(stdout));
  }
  const { executions } = await agent.must('inspect_session', { include: ['executions'] });
  expect(await changesOf("open('large', 'r+b').close()")).toEqual(only({}));
  for (const [index, before] of sums.entries()) {
    await agent.must('undo', { confirm: true, checkpoint: executions[index].checkpoint });
    expect(await sum()).toBe(before);
  }
});
