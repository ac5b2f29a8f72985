import { join } from 'node:path';
import { expect, test } from 'vitest';
import { packageJson } from '../../src/base/package.ts';
import { PackageRules } from '../../src/policy/package-rules.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { folderWith } from '../support/cleanup.ts';

const policy = (content: string | Buffer) => ({
  PYMCP_POLICY: join(folderWith({ 'policy.yaml': content, 'data/a': '' }), 'policy.yaml'),
});

test('a flag beats the environment, which beats the file, which beats its preset', async () => {
  const file = policy(
    'preset: strict\nshares: [data]\nlimits:\n  cpus: 1\n  disk_mb: 99\npackages:\n  source_builds: true\n',
  );
  const [first, second] = [folderWith(), folderWith()];
  expect((await loadSettings(file)).shares).toEqual([join(file.PYMCP_POLICY, '../data')]);
  expect(await loadSettings({ ...file, PYMCP_CPUS: '3', PYMCP_SHARES: first }, { shares: [second] })).toMatchObject({
    confirmation: 'ask',
    packages: { source_builds: true },
    limits: { cpus: 3, disk_mb: 99, memory_mb: 2048 },
    shares: [second],
  });
});

test.each(['utf8', 'utf16le'] as const)('a policy file with a BOM and CRLF works (%s)', async (encoding) => {
  expect(
    (await loadSettings(policy(Buffer.from('\ufefflimits:\r\n  cpus: 1\r\nnetwork:\r\n', encoding)))).limits.cpus,
  ).toBe(1);
});

test.each([
  ['limits:\n  cpus: 1\n  memory: 5\n', /policy.yaml:3: unknown key `limits.memory`/],
  ['\n\nlimits:\n  memory_mb: 1\n', /policy.yaml:4: `limits.memory_mb`.*128/],
  ['network:\n  allow_hosts:\n    - a.example\n    - https://b.example\n', /policy.yaml:4: .*no scheme/],
  ['a: [\nb: 1', /policy.yaml:2/],
  ['network:\n  allow_hosts:\n    - *.example.com', /policy.yaml:3: put \*.example.com in quotes/],
  ['version: 2', /policy.yaml:1: `version`/],
  ['preset: lax', /policy.yaml:1: `preset`/],
])('an error in a policy file gives its line (%#)', async (content, message) => {
  await expect(loadSettings(policy(content))).rejects.toThrow(message);
});

test.each([
  ['PYMCP_MEMORY_MB', '2g'],
  ['PYMCP_CPUS', '0'],
  ['MCP_ALLOW_SYSTEM_ACCESS', 'maybe'],
  ['PYMCP_POLICY', 'strictest'],
  ['PYMCP_ALLOW_HOSTS', 'a.example/path'],
  ['PYMCP_BACKEND', 'runc'],
  ['PYMCP_PASS_ENV', 'UNSET'],
  ['PYMCP_CA_FILE', '/absent'],
])('a bad %s stops the start, by name', async (name, value) => {
  await expect(loadSettings({ [name]: value })).rejects.toThrow(name);
});

test('an allowlist whose last entry is commented out allows nothing', async () => {
  const { packages, principals } = await loadSettings(
    policy('packages:\n  allow:\n    # - six\nprincipals:\n  ci:\n    allow_hosts:\n'),
  );
  expect([new PackageRules(packages).isAllowed('six'), principals.ci?.allow_hosts]).toEqual([false, []]);
});

test('a few hundred well-known imports are mapped to their packages', async () => {
  const { byImport } = new PackageRules((await loadSettings({})).packages);
  expect(byImport.size).toBeGreaterThan(200);
  expect(['cv2', 'sklearn', 'yaml', 'bs4', 'PIL'].map((name) => byImport.get(name)?.toLowerCase())).toEqual([
    'opencv-python-headless',
    'scikit-learn',
    'pyyaml',
    'beautifulsoup4',
    'pillow',
  ]);
});

test('the seccomp profile denies by default, covers both architectures, and gives a reason for each rule', () => {
  const profile = packageJson<{ defaultAction: string; syscalls: { comment?: string }[] }>('policies/seccomp.json');
  // With no tracer, this refuses a call with ENOSYS, which is what libc expects of one that it probes.
  expect(profile.defaultAction).toBe('SCMP_ACT_TRACE');
  expect(JSON.stringify(profile)).toMatch(/SCMP_ARCH_X86_64.*SCMP_ARCH_AARCH64/);
  expect(profile.syscalls.filter(({ comment }) => !comment)).toEqual([]);
});
