import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { createPymcp } from '../../src/index.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

const installation = new Installation({ ...NO_POOL, PYMCP_TOKENS: tokensOf('ann') });
const ID = '1152921504606846977';
const code = "import os; print(ids, os.environ['ID'])";
const PRINTED = `[${ID}, -${ID}] ${ID}`;
// By hand, as the SDK's clients could not send it.
const call = `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"execute_python","arguments":{"code":"${code}","globals":{"ids":[${ID},-${ID}]},"env":{"ID":${ID}}}}}`;
const hello = JSON.stringify({
  jsonrpc: '2.0',
  id: 1,
  method: 'initialize',
  params: { protocolVersion: '2025-06-18', capabilities: {}, clientInfo: { name: 'raw', version: '1' } },
});

test('an integer above 2^53 arrives whole on stdio', async () => {
  const child = installation.spawn(['serve']);
  const lines = createInterface(child.stdout);
  for (const message of [hello, call]) {
    child.stdin.write(`${message}\n`);
    expect((await once(lines, 'line'))[0]).toContain(message === call ? PRINTED : 'serverInfo');
  }
});

test('and on HTTP, with and without a conversation', async () => {
  const server = await HttpServer.start(installation);
  const post = (body: string, more = {}) =>
    server.fetch('ann', '/mcp', {
      method: 'POST',
      body,
      headers: { 'content-type': 'application/json', accept: 'application/json, text/event-stream', ...more },
    });
  const id = (await post(hello)).headers.get('mcp-session-id');
  for (const headers of [{}, { 'mcp-session-id': id }])
    expect(await (await post(call, headers)).text()).toContain(PRINTED);
});

test("and from the library, where the person's question has it whole too", async () => {
  const approver = async ({ text }: { text: string }) => text.includes(`[${ID},-${ID}]`);
  const pymcp = await createPymcp({ policy: 'strict', approver, env: installation.env });
  const result = await pymcp
    .session()
    .executePython({ code, globals: { ids: [BigInt(ID), -BigInt(ID)] }, env: { ID } });
  await pymcp.close();
  expect(result).toMatchObject({ stdout: `${PRINTED}\n` });
});
