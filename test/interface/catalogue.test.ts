import { Ajv2020 } from 'ajv/dist/2020.js';
import { beforeAll, describe, expect, test } from 'vitest';
import { type Agent, eras, type Fields } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { containersOf } from '../support/engine.ts';
import { Installation, serve } from '../support/installation.ts';

let agent: Agent;
let tools: Fields[];
beforeAll(async () => {
  const outside = {
    secrets: { GITHUB_TOKEN: { from_env: 'KEY', hosts: ['api.github.com'] } },
    mcp_servers: { tickets: { command: ['true'], tools: ['*'] } },
  };
  agent = await serve({ MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_WRITABLE: folderWith(), KEY: 'a-key-12345' }, outside);
  ({ tools } = await agent.client.listTools());
});

test('every tool has a title, four annotations and two plain schemas', () => {
  expect(tools).toHaveLength(30);
  for (const { name, title, annotations, inputSchema, outputSchema } of tools) {
    expect(title, name).toBeTruthy();
    expect(Object.keys(annotations).sort()).toEqual([
      'destructiveHint',
      'idempotentHint',
      'openWorldHint',
      'readOnlyHint',
    ]);
    for (const schema of [inputSchema, outputSchema]) {
      expect([schema.type, schema.anyOf, schema.oneOf, new Ajv2020().validateSchema(schema)]).toEqual([
        'object',
        undefined,
        undefined,
        true,
      ]);
      expect(JSON.stringify(schema)).not.toContain('$ref');
    }
    for (const number of Object.values<Fields>(inputSchema.properties).filter(
      ({ type }) => type === 'integer' || type === 'number',
    )) {
      expect(number, name).toMatchObject({
        minimum: expect.any(Number),
        maximum: expect.any(Number),
        description: expect.any(String),
      });
    }
  }
});

test('by default, names, descriptions and input schemas stay under 24 KB, and they never name a package', async () => {
  const textOf = (listed: Fields[]) =>
    JSON.stringify(listed.map(({ name, description, inputSchema }) => ({ name, description, inputSchema })));
  const byDefault = await (await new Installation().serve({ showsApps: true })).client.listTools();
  expect(Buffer.byteLength(textOf(byDefault.tools))).toBeLessThan(24_000);
  expect(textOf([...tools, ...byDefault.tools])).not.toMatch(/pandas|numpy|requests|matplotlib|print\(/);
});

test.each(eras)('a client of the %s protocol runs code, and is offered no shell by default', async (era) => {
  const own = await new Installation().serve({ era });
  expect(await own.python('1+1')).toMatchObject({ result: '2' });
  expect((await own.python('1/0')).status).toBe('raised');
  expect((await own.client.listTools()).tools.map(({ name }) => name)).not.toContain('execute_shell');
  await expect(own.shell('true')).rejects.toThrow('MCP_ALLOW_SYSTEM_ACCESS');
});

test('the handshake alone starts no container', async () => {
  const installation = new Installation({ PYMCP_POOL_SIZE: '1' });
  await (await installation.serve()).client.listPrompts();
  expect(await containersOf(installation.id)).toEqual([]);
});

test('without structured output, the text says it all', async () => {
  const plain = await serve({ PYMCP_STRUCTURED_OUTPUT: 'false' });
  const result = await plain.python("print('a'); open('f', 'w').close(); 4");
  expect(Object.keys(result)).toEqual(['text', 'pictures']);
  expect(result.text).toMatch(/^a\n=> 4\ncreated: f\n\[status: ok, session: /);
});

describe('arguments', () => {
  test('that arrive as strings are read as meant', async () => {
    const code = 'import os, sys; print(sys.argv[1:], os.environ["N"])';
    const result = await agent.python(code, {
      args: '["a", 1]',
      env: '{"N": 2}',
      timeout_secs: '5',
      dry_run: 'false',
      cwd: null,
    });
    expect(result.stdout).toBe("['a', '1'] 2\n");
    expect(result).not.toHaveProperty('dry_run');
    expect((await agent.shell('true', { confirm: 'false' })).status).toBe('needs_confirmation');
  });

  test.each([
    [{ code: '1', timeout: 5 }, 'timeout_secs'],
    [{ code: '1', timeout_secs: 0 }, 'from 1 to 86400'],
    [{ code: '1', mode: 'fast' }, 'subprocess'],
    [{ code: '1', session: '../x' }, 'letters, digits'],
    [{ code: '1', script_path: 'a.py' }, 'exactly one'],
    [{ code: '1', env: { 'A=B': '' } }, 'variable name'],
    [{ code: '#'.repeat(11 << 20) }, '4194304'],
  ])('are refused, with what is valid (%#)', async (given, named) => {
    expect((await agent.call('execute_python', given)).error).toMatchObject({
      code: 'invalid_argument',
      message: expect.stringContaining(named),
    });
  });
});

test('workspace files are resources', async () => {
  const own = agent.in('shelf');
  await own.write('a b/notes.txt', 'text');
  await own.write('blob', Buffer.from([0, 1, 2]));
  const uris = (await agent.client.listResources()).resources.map(({ uri }) => uri);
  expect(uris).toEqual(expect.arrayContaining(['workspace://shelf/a%20b/notes.txt', 'workspace://shelf/blob']));
  const read = async (uri: string) => (await agent.client.readResource({ uri })).contents[0];
  expect(await read('workspace://shelf/a%20b/notes.txt')).toMatchObject({ text: 'text' });
  expect(await read('workspace://shelf/blob')).toMatchObject({ blob: 'AAEC' });
  await expect(read('workspace://shelf/missing')).rejects.toThrow('does not exist');
  await expect(read('workspace://nobody/x')).rejects.toThrow('no session');
});

test('prompts take their arguments', async () => {
  expect((await agent.client.listPrompts()).prompts.map(({ name }) => name)).toEqual(['explore_data', 'debug_error']);
  expect(
    JSON.stringify(await agent.client.getPrompt({ name: 'explore_data', arguments: { path: 'sales.csv' } })),
  ).toContain('sales.csv');
  await expect(agent.client.getPrompt({ name: 'debug_error' })).rejects.toThrow('`error`');
});

test('get_metrics counts executions, and pages their history', async () => {
  const own = await serve();
  for (const code of ['1', '1/0', '2']) await own.python(code);
  const first = await own.must('get_metrics', { limit: 2 });
  expect(first).toMatchObject({
    executions: 3,
    executions_by_status: { ok: 2, raised: 1 },
    recent: [{ status: 'ok' }, { status: 'raised' }],
  });
  expect(first.duration_ms.max).toBeGreaterThan(0);
  expect((await own.must('get_metrics', { limit: 2, cursor: first.next_cursor })).recent).toHaveLength(1);
});
