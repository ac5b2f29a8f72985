// @module-tag slow
import { basename } from 'node:path';
import { expect, test } from 'vitest';
import { folderWith } from '../support/cleanup.ts';
import { wheel } from '../support/distributions.ts';
import { TestIndex } from '../support/index-server.ts';
import { Installation, serve } from '../support/installation.ts';

test('HOME lasts with the session and goes into a fork, and a dry run leaves it alone', async () => {
  const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
  const agent = (await installation.serve()).in('s');
  await agent.shell('git config --global user.name kept');
  await agent.shell('git config --global user.name tried', { dry_run: true });
  await installation.pymcp(['sessions', 'stop', 's']);
  for (const each of [agent, agent.in((await agent.must('fork_session')).fork)])
    expect((await each.shell('git config user.name')).stdout).toBe('kept\n');
});

test("a shared file's path on the host gets its path in the sandbox", async () => {
  const share = folderWith({ 'a.csv': '' });
  const agent = await serve({ PYMCP_SHARES: share });
  const inside = `/mnt/${basename(share)}/a.csv`;
  expect((await agent.call('read_file', { path: `${share}/a.csv` })).error.message).toContain(inside);
  expect((await agent.python(`open('${share}/a.csv')`)).text).toContain(inside);
});

test('the settings for frameworks: a shorter wait, and errors as results', async () => {
  const { client } = await serve({ PYMCP_WAIT_SECS: '0.5', PYMCP_ERRORS_AS_RESULTS: 'true' });
  const call = async (args: object) => {
    const { isError, structuredContent } = await client.callTool({ name: 'execute_python', arguments: { ...args } });
    return [(structuredContent as { status: string }).status, isError];
  };
  expect(await call({ code: '1/0', wait_secs: 99 })).toEqual(['raised', false]);
  expect(await call({ code: "import os; os.remove('f')", wait_secs: 99 })).toEqual(['needs_confirmation', false]);
  expect(await call({})).toEqual(['failed', true]);
  expect(await call({ code: 'import time; time.sleep(20)' })).toEqual(['running', false]);
});

test('a trusted package brings its dependencies unasked, compiled, and `editable` leaves a name a name', async () => {
  const index = await TestIndex.start([wheel('rich', '1.0', { requires: ['stranger'] }), wheel('stranger', '1.0')]);
  const agent = await serve({ PYMCP_INDEX_URL: index.url });
  expect((await agent.call('install_packages', { packages: ['rich==1.0'] })).status).toBe('needs_confirmation');
  expect((await agent.must('install_packages', { packages: ['rich'], editable: true })).installed).toHaveLength(2);
  const compiled = "import importlib.util, os; os.path.exists(importlib.util.find_spec('stranger').cached)";
  expect(await agent.value(compiled)).toBe(true);
});
