// @module-tag kubernetes
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { EVERYTHING, filesystemServer } from '../support/mcp-servers.ts';

const folder = folderWith({ 'rows.json': JSON.stringify(Array.from({ length: 10_000 }, (_, id) => ({ id }))) });
const installation = new Installation(
  { DEMO_TOKEN: 'the-servers-own-key' },
  {
    mcp_servers: {
      files: filesystemServer(folder),
      'every-thing': {
        command: EVERYTHING,
        env: { API: '${DEMO_TOKEN}' },
        tools: ['echo', 'get-*'],
        read_only: ['*'],
        max_calls: 3,
      },
    },
  },
);
const write = (name: string) => `mcp_tools.files.write_file(path='${join(folder, name)}', content='x')`;
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve();
  await agent.value('import json, mcp_tools');
});

test('ten thousand rows go into a variable, and the call into the audit log', async () => {
  const result = await agent.python(
    `len(json.loads(mcp_tools.files.read_text_file('${folder}/rows.json')['content']))`,
  );
  expect(result).toMatchObject({ result: '10000', reached: { hosts: [], tools: ['files.read_text_file'] } });
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ event: 'mcp', server: 'files', mcp_tool: 'read_text_file', outcome: 'ok' }),
  );
});

test('the description names the servers, and search and help find the tools that may be used', async () => {
  const { description } = (await agent.client.listTools()).tools[0] ?? {};
  expect(description).toMatch(/: files, every-thing\.$/);
  const result = await agent.python(
    "help(mcp_tools.every_thing.get_sum); [mcp_tools.search('sum of numbers')[0], mcp_tools.files.__all__]",
  );
  expect(result.stdout).toMatch(/get_sum\(a: float, b: float\)\n.*sum of two numbers[^]*a: First number/);
  expect(result.result_json[0]).toMatch(/^every_thing.get_sum\(a: float/);
  expect(result.result_json[1]).not.toContain('move_file');
});

test('an error result raises, and so does a tool that is not listed, however it is asked for', async () => {
  expect((await agent.python("mcp_tools.files.read_text_file('/etc/passwd')")).exception).toMatchObject({
    type: 'ToolError',
    message: expect.stringContaining('Access denied'),
  });
  const forced = await agent.python("mcp_tools._ask({'server': 'files', 'tool': 'move_file'})", { confirm: true });
  expect(forced.exception.message).toContain('does not allow files.move_file');
});

test("only what the operator lists as read-only runs without `confirm`, whatever the server's hints", async () => {
  for (const code of [write('no'), 'mcp_tools.files.list_allowed_directories()'])
    expect(await agent.python(code)).toMatchObject({
      status: 'raised',
      notices: [expect.stringContaining('`confirm: true`')],
    });
  await agent.value(write('yes'));
  expect([existsSync(join(folder, 'no')), readFileSync(join(folder, 'yes'), 'utf8')]).toEqual([false, 'x']);
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ event: 'confirmation', mcp_tool: 'write_file', by: 'confirm' }),
  );
});

test("a dry run makes no call, and an execution's `confirm` ends with it", async () => {
  expect((await agent.python(write('dry'), { dry_run: true, confirm: true })).exception.message).toContain('dry run');
  await agent.value("import os; ticket = os.environ['PYMCP_EXECUTION']");
  expect((await agent.python(`os.environ['PYMCP_EXECUTION'] = ticket; ${write('late')}`)).exception.message).toContain(
    'only while',
  );
  expect(['dry', 'late'].filter((name) => existsSync(join(folder, name)))).toEqual([]);
});

test('calls are counted, and a credential does not come back', async () => {
  const result = await agent.python(
    "print(mcp_tools.every_thing.get_env())\nfor n in range(9): mcp_tools.every_thing.echo('x')",
  );
  expect(result.stdout).toContain('"API": "[masked]"');
  expect(result.stdout).not.toMatch(/own-key|PYMCP_/);
  expect([result.exception.message, await agent.value('n')]).toEqual([expect.stringContaining('max_calls'), 2]);
});

test('a fresh interpreter, a child process and a saved variable have the tools too', async () => {
  const code = 'from mcp_tools.every_thing import echo; print(echo("hi"))';
  expect((await agent.python(code, { mode: 'subprocess' })).stdout).toBe('Echo: hi\n');
  expect((await agent.python(`os.system("""python -c '${code}'""")`, { confirm: true })).stdout).toBe('Echo: hi\n');
  await agent.value('say = mcp_tools.every_thing.echo');
  const { fork } = await agent.must('fork_session');
  expect(await agent.in(fork).value("say('again')")).toBe('Echo: again');
});
