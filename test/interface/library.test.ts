import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type ApprovalRequest, createPymcp, type PymcpOptions } from '../../src/index.ts';
import { eras } from '../support/agent.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { bearer, connectTo, tokenOf, tokensOf } from '../support/http.ts';
import { type Env, Installation } from '../support/installation.ts';
import { listen } from '../support/servers.ts';

async function library(options: PymcpOptions = {}, env: Env = {}) {
  const installation = new Installation(env);
  const pymcp = await createPymcp({ env: installation.env, ...options });
  atEnd(() => pymcp.close());
  return { pymcp, installation };
}

test('a session has the tools, and the command line reaches the same one', async () => {
  const { pymcp, installation } = await library({ policy: { limits: { disk_mb: 77 } } });
  const session = pymcp.session('new');
  let heard = '';
  const stop = new AbortController();
  const waiting = session.executePython(
    { code: "x = 5; open('f', 'w').write('kept'); print('up'); import time; time.sleep(99)" },
    { signal: stop.signal, onProgress: (text) => (heard += text) },
  );
  await expect.poll(() => heard).toContain('up\n');
  stop.abort();
  expect((await waiting).status).toBe('cancelled');
  expect(await session.executePython({ code: 'x' })).toMatchObject({ session: session.name, result_json: 5 });
  expect((await session.inspectSession()).limits?.disk_mb).toBe(77);
  expect((await installation.pymcp(['exec', '--session', session.name, "print(open('f').read())"])).stdout).toBe(
    'kept\n',
  );
  expect(await session.deleteFile({ path: 'f' })).toMatchObject({ status: 'needs_confirmation' });
  expect(await session.executeShell({ command: 'true', confirm: true })).toMatchObject({
    error: { code: 'forbidden' },
  });
  expect(await session.readFile({ file: 'f' } as never)).toMatchObject({ error: { code: 'invalid_argument' } });
  await pymcp.close();
  expect(await session.executePython({ code: '1' })).toMatchObject({ error: { code: 'shutting_down' } });
});

test('a wrong policy is named', async () => {
  const folder = folderWith();
  writeFileSync(join(folder, 'p.yaml'), 'limits:\n  cpu: 1\n');
  await expect(library({ policy: { limits: { cpus: -1 } } })).rejects.toThrow('`policy`: `limits.cpus`');
  await expect(library({ policy: join(folder, 'p.yaml') })).rejects.toThrow('p.yaml:2: unknown key');
  await expect(library({ policy: 'stricter' })).rejects.toThrow('`policy` is "stricter"');
});

test("under strict, the approver's answer decides, and later calls keep their place while it thinks", async () => {
  const asked: ApprovalRequest[] = [];
  let answer: (request: ApprovalRequest) => Promise<unknown> = async () => true;
  const approver = (request: ApprovalRequest) => (asked.push(request), answer(request) as Promise<boolean>);
  const { pymcp, installation } = await library({ policy: 'strict', approver });
  const session = pymcp.session();
  const run = () => session.executePython({ code: 'n = globals().get("n", 0) + 1; n' });
  expect((await run()).result_json).toBe(1);
  expect(asked).toMatchObject([
    { tool: 'execute_python', session: 'default', text: expect.stringContaining('n = globals') },
  ]);
  expect(installation.audit()).toContainEqual(
    expect.objectContaining({ by: 'person', via: 'library', question: asked[0]?.digest }),
  );

  answer = async () => 'yes';
  expect(await run()).toMatchObject({ error: { code: 'confirmation_declined' } });
  answer = () => Promise.reject(new Error('the dialog broke'));
  expect(await run()).toMatchObject({ error: { code: 'internal_error', message: 'the dialog broke' } });

  let allow = (_: boolean) => {};
  answer = () => new Promise((resolve) => (allow = resolve));
  const [slow, later] = [run(), session.executePython({ code: 'n *= 10; n' })];
  await expect.poll(() => asked.length).toBe(4);
  answer = async () => true;
  expect((await session.listDirectory({})).status).toBe('ok');
  allow(true);
  expect([(await slow).result_json, (await later).result_json]).toEqual([2, 20]);

  answer = () => new Promise(() => {});
  const unanswered = run();
  await expect.poll(() => asked.length).toBe(6);
  await pymcp.close();
  expect([(await unanswered).status, asked[5]?.signal.aborted]).toEqual(['cancelled', true]);
});

test('under strict with no approver, nothing runs', async () => {
  const { pymcp } = await library({ policy: 'strict' });
  expect(await pymcp.session().executePython({ code: '1', confirm: true })).toMatchObject({
    error: { code: 'confirmation_unavailable', next_step: expect.stringContaining('approver') },
  });
});

test.each(eras)("the MCP handler works in the program's own server, with its own sign-in (%s)", async (era) => {
  const { pymcp } = await library();
  const handler = pymcp.mcpHandler({
    authenticate: async ({ headers }) => /^Bearer user-(\w+)$/.exec(headers.authorization ?? '')?.[1],
  });
  const { url } = await listen((request, response) =>
    request.url?.startsWith('/mcp') ? handler(request, response) : response.end('own'),
  );
  const [ann, bob] = [await connectTo(url, 'user-ann', { era }), await connectTo(url, 'user-bob', { era })];
  await ann.write('f.txt', 'from ann');
  expect((await bob.must('list_sessions')).sessions).toEqual([]);
  const { location } = await ann.must('export_file', { path: 'f.txt' });
  expect(await (await fetch(location)).text()).toBe('from ann');
  expect((await fetch(new URL('/mcp', url), { method: 'POST', body: '{}' })).status).toBe(401);
  expect(
    (await fetch(new URL('/mcp', url), { headers: { ...bearer('user-ann'), origin: 'https://a.invalid' } })).status,
  ).toBe(403);
  expect(await (await fetch(url)).text()).toBe('own');
});

test("with no sign-in of the program's, the handler wants a token", async () => {
  const { pymcp } = await library({}, { PYMCP_TOKENS: tokensOf('ann') });
  const { url } = await listen(pymcp.mcpHandler());
  await expect(connectTo(url, 'a-guess')).rejects.toThrow();
  expect((await (await connectTo(url, tokenOf('ann'))).must('list_sessions')).sessions).toEqual([]);
});
