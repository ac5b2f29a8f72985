import { renameSync } from 'node:fs';
import { expect, test } from 'vitest';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { Repository } from '../support/repository.ts';

const TOKEN = 'ghp_0123456789abcdef';
const repository = new Repository({ 'a.py': '1' });
repository.git('remote', 'add', 'origin', `https://me:${TOKEN}@git.example.com/a.git`);
repository.write({ 'a.py': '2', '.env': TOKEN, 'deep/.aws/credentials': TOKEN });
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });

test('credentials are kept from code and tools, also those that are saved later, and git works', async () => {
  const agent = await installation.serve({ args: ['--share', repository.folder, '--hide-secrets'] });
  const found = async () => (await agent.shell(`grep -rl ${TOKEN} /mnt`)).stdout;
  expect(await found()).toBe('');
  expect((await agent.call('read_file', { path: '/mnt/repo/.env' })).error.message).toContain('hidden as a credential');
  expect((await agent.must('search_files', { pattern: TOKEN })).matches).toEqual([]);
  expect((await agent.shell('cd /mnt/repo; git log --format=%s; git diff --name-only')).stdout).toBe(
    'A change\na.py\n',
  );
  await agent.value('kept = 1');
  for (const path of ['.env', 'deep/.env.local']) {
    repository.write({ saving: TOKEN });
    renameSync(repository.path('saving'), repository.path(path));
    await expect.poll(async () => (await agent.must('list_sessions')).sessions[0].state).toBe('stopped');
    expect(await found()).toBe('');
  }
});

test('without the flag, doctor and the log name what is exposed, and config writes the flag', async () => {
  const exposed = /Code can read .*repo\/\.env, .*\.git\/config, .*\.aws/;
  expect((await installation.pymcp(['doctor', '--share', repository.folder])).stdout).toMatch(exposed);
  const { agent, stderr } = await installation.start({ args: ['--share', repository.folder] });
  const names = (await agent.client.listTools()).tools.map(({ name }) => name);
  expect([names.includes('import_files'), names.includes('apply_changes')]).toEqual([true, false]);
  await expect.poll(stderr).toMatch(exposed);
  const { stdout } = await installation.pymcp(['config', 'cursor', '--writable', repository.folder], {
    env: { HOME: folderWith() },
  });
  expect(JSON.parse(stdout).mcpServers.pymcp.args.slice(2)).toEqual([
    '--writable',
    repository.folder,
    '--hide-secrets',
  ]);
});
