// What differs between users' machines, where that can be told without having the machine.
import { mkdirSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { candidates, usersDockers } from '../../src/docker/addresses.ts';
import { judgeEvents } from '../../src/docker/out-of-memory.ts';
import { containerSpec } from '../../src/docker/spec.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { lastingNodePath } from '../../src/setup/node-path.ts';
import { claudeDesktopFile } from '../../src/setup/windows.ts';
import { folderWith } from '../support/cleanup.ts';

test("Docker's local contexts and a rootless socket are looked at, and a remote context is not", () => {
  const context = (Name: string, Host: string) => JSON.stringify({ Name, Endpoints: { docker: { Host } } });
  const HOME = folderWith({
    '.docker/config.json': '{"currentContext": "orb"}',
    '.docker/contexts/meta/1/meta.json': context('colima-work', 'unix:///work.sock'),
    '.docker/contexts/meta/2/meta.json': context('orb', 'unix:///orb.sock'),
    '.docker/contexts/meta/3/meta.json': context('production', 'tcp://docker.example:2376'),
    '.docker/contexts/meta/4/meta.json': '{',
    'run/docker.sock': '',
  });
  const env = { HOME, XDG_RUNTIME_DIR: join(HOME, 'run') };
  expect(candidates(env).slice(-3)).toEqual([
    `unix://${HOME}/run/docker.sock`,
    'unix:///work.sock',
    'unix:///orb.sock',
  ]);
  expect(usersDockers(env)[0]).toBe('unix:///orb.sock');
  expect(usersDockers({ ...env, DOCKER_CONTEXT: 'colima-work' })[0]).toBe('unix:///work.sock');
  expect(usersDockers({ ...env, DOCKER_CONTEXT: 'production' }).join()).not.toContain('tcp:');
  expect(usersDockers({ ...env, PYMCP_DOCKER_HOST: 'unix:///named.sock' })).toEqual(['unix:///named.sock']);
});

test.each([true, false])('a sandbox goes without a label only under SELinux (%s)', async (selinux) => {
  const spec = { volume: 'v', image: 'i', limits: (await loadSettings({})).limits, shares: [] };
  const { HostConfig } = containerSpec(spec, { selinux, engineCpus: 2, seccompProfile: '{}' } as never);
  expect(HostConfig?.SecurityOpt.includes('label=disable')).toBe(selinux);
});

test.each<[string, boolean, boolean | undefined]>([
  ['oom die:137', false, true],
  ['die:137', false, undefined],
  ['die:137', true, true],
  ['die:137 oom', true, true],
  ['kill die:137', true, false],
  ['die:1', true, false],
  ['', true, undefined],
])('the events "%s", where the flag can be lost (%s), mean out of memory: %s', (text, lossy, verdict) => {
  const events = (text.match(/\S+/g) ?? []).map((word) => word.split(':'));
  const described = events.map(([Action = '', exitCode]) => ({ Action, Actor: { Attributes: { exitCode } } }));
  expect(judgeEvents(described, lossy)).toBe(verdict);
});

test.each([
  ['Cellar/node@22/22.1.0_1/bin/node', 'opt/node@22/bin/node'],
  ['snap/node/9452/bin/node', 'snap/node/current/bin/node'],
  ['fnm/node-versions/v22.1.0/installation/bin/node', 'fnm/aliases/default/bin/node'],
  ['mise/installs/node/22.1.0/bin/node', 'mise/installs/node/22/bin/node'],
  ['.volta/tools/image/node/22.1.0/bin/node', '.volta/bin/node'],
  ['opt/node-v22.1.0-linux-x64/bin/node', 'bin/node'],
])('Node at %s is named %s, which outlasts an upgrade', (real, alias) => {
  const root = folderWith({ [real]: '' });
  const env = { PATH: `${root}/${dirname(real)}:${root}/bin` };
  expect(lastingNodePath(join(root, real), env)).toBe(join(root, real));
  mkdirSync(dirname(join(root, alias)), { recursive: true });
  symlinkSync(join(root, real), join(root, alias));
  expect(lastingNodePath(join(root, real), env)).toBe(join(root, alias));
});

const USUAL = 'Roaming/Claude/claude_desktop_config.json';
const PACKAGED = `Local/Packages/Claude_abc/LocalCache/${USUAL}`;

test.each([
  [[], USUAL],
  [['Local/Packages/Claude_abc/Settings'], PACKAGED],
  [['Local/Packages/Claude_abc/Settings', USUAL], USUAL],
  [[PACKAGED, USUAL], PACKAGED],
])('with %j, Claude Desktop on Windows reads %s', (present, expected) => {
  const root = folderWith(Object.fromEntries(present.map((path) => [path, '{}'])));
  expect(claudeDesktopFile({ roaming: join(root, 'Roaming'), local: join(root, 'Local') })).toBe(join(root, expected));
});
