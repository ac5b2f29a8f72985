// @module-tag packages
// Every trusted package, from the machine's package index, under the default policy and with no `confirm`.
import { readFileSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { packageJson } from '../../src/base/package.ts';
import { PackageRules } from '../../src/policy/package-rules.ts';
import type { Agent } from '../support/agent.ts';
import { Installation, NO_POOL, serve } from '../support/installation.ts';
import { roundsOf, Twins } from '../support/twins.ts';

const lines = readFileSync(new URL('calls.txt', import.meta.url), 'utf8').matchAll(/^([\w.]+)(?: \[(\w+)\])?: (.+)$/gm);
const calls = [...lines].map(([, module = '', shared, code]) => ({ module, shared, code }));
const patient = { timeout_secs: 600, wait_secs: 590 };

let usual: Agent;
let large: Agent;
beforeAll(async () => {
  const installation = new Installation({ ...NO_POOL, PYMCP_KEEP_VARIABLES: 'false' });
  expect(await installation.pymcp(['setup', '--yes', '--full'])).toMatchObject({ code: 0 });
  usual = await installation.serve();
  large = await installation.serve({ env: { PYMCP_DISK_MB: '16384' } });
});

test('each import of the list has a call', () => {
  const { byImport } = new PackageRules({ trusted: [], deny: [], source_builds: true, cache_mb: 1 });
  expect(calls.map(({ module }) => module).toSorted()).toEqual([...byImport.keys()].toSorted());
});

test.for(calls)('$module', async ({ module, shared, code }) => {
  const agent = (shared === 'torch' ? large : usual).in(shared ?? module.toLowerCase().replace(/\W|_/g, '-'));
  const result = await agent.python(
    `${module === 'psycopg_binary' ? 'import psycopg; ' : ''}import ${module} as m\n${code}`,
    {
      ...patient,
      ...(shared === 'full' && { environment: 'full' }),
    },
  );
  if (!shared) await agent.must('delete_session', { confirm: true });
  expect(result.status, result.text).toBe('ok');
  expect(result.result, result.text).not.toMatch(/^(np\.)?(False|None|'')|^$/);
});

test('those that are trusted only by name install together, and import', async () => {
  const { dependencies } = packageJson<{ dependencies: string[] }>('policies/packages.json');
  const agent = usual.in('by-name');
  await agent.must('install_packages', {
    packages: [...dependencies, 'beautifulsoup4', 'ipython'],
    environment: 'full',
    wait_secs: 590,
  });
  const result = await agent.python(readFileSync(new URL('import_all.py', import.meta.url), 'utf8'), {
    ...patient,
    globals: { names: dependencies },
  });
  expect(result.result_json, result.text).toEqual({});
});

test('a model of torch trains on after a resume, a rewind or a fork as if it had never stopped', async () => {
  const twins = new Twins(await serve({ ...NO_POOL, PYMCP_POLICY: 'trusted', PYMCP_DISK_MB: '16384' }), 'torch');
  await twins.call('install_packages', { packages: ['torch'], wait_secs: 590 });
  await twins.expectTheSame(roundsOf('torch'), 1);
  // torch makes a folder there for its compiler.
  expect(twins.differences.filter((clause) => !clause.startsWith('the files in /tmp'))).toEqual([]);
});
