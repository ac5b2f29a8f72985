// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { project, source, wheel } from '../support/distributions.ts';
import { TestIndex } from '../support/index-server.ts';
import { serve } from '../support/installation.ts';
import { exists, fingerprint } from '../support/probes.ts';

let index: TestIndex;
let agent: Agent;
beforeAll(async () => {
  const files = [
    wheel('pyyaml', '6.0', { files: { 'yaml.py': 'FROM = "index"' } }),
    wheel('tqdm', '1.0'),
    wheel('rich', '1.0'),
    wheel('click', '1.0'),
    wheel('lib', '1.0'),
    wheel('lib', '2.0'),
    { ...wheel('lib', '3.0'), yanked: true },
    wheel('app', '1.0', {
      requires: ['lib<2', 'pandas', 'plugin; extra == "more"'],
      extras: ['more'],
      command: 'app-cli',
    }),
    wheel('plugin', '1.0'),
    wheel('six', '99.0'),
    wheel('slow', '1.0', { requires: ['plugin'] }),
    wheel('heavy', '1.0', { files: { 'heavy/data': Buffer.alloc(24 << 20) } }),
    source('pure', "open('/workspace/built', 'w').close()"),
    source('native', "subprocess.run(['gcc', 'native.c'], check=True)"),
  ];
  index = await TestIndex.start(files, { form: 'json' });
  agent = await serve({ PYMCP_INDEX_URL: index.url, MCP_ALLOW_SYSTEM_ACCESS: 'true' }, { limits: { tmp_mb: 16 } });
});

const install = (own: Agent, packages: string[], more: Fields = {}) =>
  own.call('install_packages', { packages, confirm: true, ...more });
const versionOf = (own: Agent, name: string) =>
  own
    .value(`try: from ${name} import VERSION\nexcept ImportError: VERSION = None\n[VERSION]`, { mode: 'subprocess' })
    .then(([found]) => found);
const names = (all: Fields[]) => all.map(({ name, version }) => `${name} ${version}`);
const packagesOf = (own: Agent) => own.value('import sys; sys.prefix').then((prefix) => fingerprint(own, prefix));

describe('install_packages', () => {
  test('lists the exact changes in a dry run, needs confirm for a stranger, and adds nothing that the image has', async () => {
    const before = await packagesOf(agent);
    const planned = await install(agent, ['app[more]'], { dry_run: true });
    expect(names(planned.installed ?? []), planned.text).toEqual(['app 1.0', 'lib 1.0', 'plugin 1.0']);
    expect(await install(agent, ['app[more]'], { confirm: false })).toMatchObject({
      status: 'needs_confirmation',
      preview: expect.stringContaining('app 1.0'),
    });
    expect(await packagesOf(agent)).toBe(before);
    expect(index.requests.filter((path) => path.endsWith('.whl'))).toEqual([]);

    expect((await install(agent, ['app[more]'])).installed).toEqual(planned.installed);
    expect((await agent.shell('app-cli')).stdout).toBe('ran\n');
    expect(await install(agent, ['app'], { confirm: false })).toMatchObject({ status: 'ok', installed: [] });
  });

  test('makes a failed import work, with the variables intact, and names a stale module', async () => {
    const own = agent.in('stale');
    const failed = await own.python('kept = 1; import lib');
    expect(failed.text).toContain('install_packages');
    await install(own, ['lib==1.0']);
    expect(await own.value('import lib; [kept, lib.VERSION]')).toEqual([1, '1.0']);
    const upgraded = await install(own, ['lib'], { upgrade: true });
    expect([names(upgraded.installed), names(upgraded.removed)]).toEqual([['lib 2.0'], ['lib 1.0']]);
    expect(upgraded.text).toMatch(/old version of: lib\. Call reset_session/);
    await own.must('reset_session', { confirm: true });
    expect(await own.value('import lib; lib.VERSION')).toBe('2.0');
  });

  test('is reversed by undo, and so is an uninstall', async () => {
    const own = agent.in('stale');
    expect((await own.must('undo', { confirm: true })).packages).toEqual([{ name: 'lib', from: '2.0', to: '1.0' }]);
    expect(await versionOf(own, 'lib')).toBe('1.0');
    expect((await own.call('uninstall_packages', { packages: ['LIB'] })).status).toBe('needs_confirmation');
    expect(names((await own.must('uninstall_packages', { packages: ['lib'], confirm: true })).removed)).toEqual([
      'lib 1.0',
    ]);
    expect(await versionOf(own, 'lib')).toBe(null);
    await own.must('undo', { confirm: true });
    expect(await versionOf(own, 'lib')).toBe('1.0');
  });

  test("replaces a package of the image only with confirm, and cannot remove the image's own", async () => {
    expect((await agent.call('uninstall_packages', { packages: ['six'], confirm: true })).error.code).toBe(
      'package_in_image',
    );
    expect((await install(agent, ['six==99.0'], { confirm: false })).preview).toContain('replace six 1.');
    await install(agent, ['six==99.0']);
    expect(await versionOf(agent, 'six')).toBe('99.0');
    expect((await agent.must('uninstall_packages', { packages: ['six'], confirm: true })).text).toContain(
      'shows again',
    );
  });

  test('changes nothing after a conflict, an unknown name or a cancellation', async () => {
    const own = agent.in('atomic');
    const before = await packagesOf(own);
    expect((await install(own, ['plugin', 'app', 'lib==2.0'])).error).toMatchObject({
      code: 'install_failed',
      message: expect.stringContaining('lib'),
    });
    expect((await install(own, ['plugin', 'no-such-thing'])).error.message).toContain('no-such-thing');
    index.stalls = 'slow';
    const { status, job_id } = await install(own, ['slow'], { wait_secs: 0 });
    expect(status).toBe('running');
    await expect.poll(() => index.requests).toContain('/files/slow-1.0-py3-none-any.whl');
    expect((await own.must('cancel_job', { job_id })).job).toMatchObject({ kind: 'install', status: 'cancelled' });
    expect(await packagesOf(own)).toBe(before);
  });

  test('is not disturbed by the clearing up after one that failed', async () => {
    for (let round = 0; round < 6; round++) {
      expect((await install(agent, ['no-such-thing'])).error.message).toContain('no-such-thing');
    }
  });

  test.each(['--index-url=http://127.0.0.1/', '-r x', 'lib --no-deps', 'lib\n--pre', 'lib; --pre'])(
    'never reads %j as an option',
    async (text) => {
      expect((await install(agent, [text])).error.code).toBe('invalid_argument');
    },
  );

  test('reads no configuration from the workspace', async () => {
    const own = agent.in('configured');
    await own.write('uv.toml', 'no-index = true');
    await own.write('pyproject.toml', '[tool.uv]\noverride-dependencies = ["lib==1.0"]');
    await own.value(
      "import os; os.makedirs('/tmp/home/.config/uv'); open('/tmp/home/.config/uv/uv.toml', 'w').write('no-index = true')",
    );
    expect(names((await install(own, ['lib'])).installed)).toEqual(['lib 2.0']);
  });

  test('takes a requirements file as Windows saves it', async () => {
    const own = agent.in('requirements');
    await own.write('deps/base.txt', Buffer.from('\ufeffPlugin==1.0\r\n'));
    await own.write(
      'deps/requirements.txt',
      Buffer.from('\ufeff# pinned\r\n-r base.txt\r\n--index-url http://127.0.0.1:1/\r\nlib==1.0 # old\r\n', 'utf16le'),
    );
    const result = await own.must('install_packages', { requirements_path: 'deps/requirements.txt', confirm: true });
    expect(names(result.installed)).toEqual(['lib 1.0', 'plugin 1.0']);
    expect(result.text).toContain('--index-url is ignored');
  });

  test('takes a wheel larger than /tmp', async () => {
    expect(names((await install(agent, ['heavy'])).installed)).toEqual(['heavy 1.0']);
  });

  test('builds from source, but never in a dry run, and says when there is no compiler', async () => {
    const planned = await install(agent, ['pure', 'tqdm'], { dry_run: true });
    expect(planned, planned.text).toMatchObject({ unresolved: ['pure'], installed: [{ name: 'tqdm' }] });
    expect((await install(agent, ['pure'], { confirm: false })).status).toBe('needs_confirmation');
    expect(await exists(agent, 'built')).toBe(false);
    expect(names((await install(agent, ['pure'])).installed)).toEqual(['pure 1.0']);
    expect((await install(agent, ['native'])).error.message).toContain('no compiler');
  });

  test('takes a wheel and an editable project from the workspace, with the index down', async () => {
    const own = agent.in('local');
    const { filename, content } = wheel('offline', '1.0');
    await own.write(`my wheels/${filename}`, content);
    for (const [path, text] of Object.entries(project('mine'))) await own.write(`mine/${path}`, text);
    await own.value('1');
    index.down = true;
    const planned = await install(own, [`my wheels/${filename}`, './mine'], { dry_run: true });
    const results = [await install(own, [`my wheels/${filename}`]), await install(own, ['./mine'], { editable: true })];
    index.down = false;
    expect(planned, planned.text).toMatchObject({
      installed: [{ name: 'offline', version: '1.0' }],
      unresolved: ['./mine'],
    });
    expect(results.flatMap((each) => names(each.installed))).toEqual(['offline 1.0', 'mine 1.0']);
    await own.write('mine/src/mine.py', "VERSION = 'edited'");
    expect(await own.value('import mine, offline; mine.VERSION')).toBe('edited');
  });
});

describe('automatic dependencies', () => {
  test('a well-known import is installed first, and the code runs once', async () => {
    const own = agent.in('imports');
    const result = await own.python("open('runs', 'a').write('x')\nimport yaml\nprint(1)");
    expect(result, result.text).toMatchObject({
      status: 'ok',
      stdout: '1\n',
      stderr: '',
      notices: ['Installed first: pyyaml 6.0.'],
    });
    expect(await own.read('runs')).toBe('x');
  });

  test('nothing is installed or guessed for other imports', async () => {
    const own = agent.in('imports');
    await own.write('helper.py', '');
    await own.write('click.py', '');
    const asked = index.requests.length;
    await own.value('import os.path, helper, click, yaml, pandas\ntry: import tqdm\nexcept ImportError: pass');
    const unknown = await own.python('import plugin');
    expect(unknown).toMatchObject({
      exception: { type: 'ModuleNotFoundError' },
      text: expect.stringContaining('install_packages'),
    });
    expect(index.requests.slice(asked)).toEqual([]);
  });

  test('a PEP 723 block and `dependencies` are both installed', async () => {
    const code =
      '# /// script\n# dependencies = ["tqdm"]\n# ///\nprint(*(__import__(name).VERSION for name in ("tqdm", "rich")))';
    expect(await agent.in('imports').python(code, { dependencies: ['rich'] })).toMatchObject({ stdout: '1.0 1.0\n' });
  });

  test('an impossible requires-python, a stranger or a failed install stops the code before it runs', async () => {
    const own = agent.in('imports');
    const code = "open('ran', 'w')";
    expect((await own.python(`# /// script\n# requires-python = "<3"\n# ///\n${code}`)).error.code).toBe(
      'python_version_mismatch',
    );
    expect((await own.python(code, { dependencies: ['plugin'] })).status).toBe('needs_confirmation');
    expect((await own.python(code, { dependencies: ['tqdm==9'] })).error.code).toBe('install_failed');
    expect(await exists(own, 'ran')).toBe(false);
  });
});
