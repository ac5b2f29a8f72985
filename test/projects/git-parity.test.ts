// git is the judge of each step. `REPOSITORIES=200 SEED=2` tries more.
import { execFileSync } from 'node:child_process';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';
import { repositories } from '../support/random-repository.ts';
import { ANY_GIT } from '../support/repository.ts';

const share = join(folderWith({ 'work/.keep': '' }), 'work');
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
let agent: Agent;
beforeAll(async () => {
  agent = await installation.serve({ args: ['--writable', share, '--session', 's'] });
});

const STATUS = 'git -c core.quotepath=false status --short --untracked-files=all . | sort';
/** Every file that git does not ignore, with its content and whether it can be run. */
const FILES = `git ls-files -zco --exclude-standard | sort -zu | while IFS= read -rd '' f; do
  if [ -f "$f" ]; then echo "$f $(md5sum <"$f") $([ -x "$f" ] && echo x)"; fi; done`;
/** The same as git would store it. */
const TREE =
  'export GIT_INDEX_FILE=$(mktemp -u); git read-tree HEAD; git -c core.sparseCheckout=false add -A .; git ls-files -s; rm $GIT_INDEX_FILE';

const cases = fc
  .sample(fc.noBias(repositories), Number(process.env.REPOSITORIES ?? 8))
  .map((each, n) => ({ ...each, n }));

test.for(cases)('repository $n', async ({ n, script, edits, top, part }) => {
  const [name, folder] = [`r${n}`, join(share, `r${n}`)];
  const bash = (cwd: string, code: string, input?: Buffer) =>
    execFileSync('bash', ['-ec', code], { cwd, env: ANY_GIT, input, encoding: 'utf8', stdio: 'pipe' });
  const onHost = (code: string, input?: Buffer) => bash(join(folder, top, part), `export LC_ALL=C; ${code}`, input);
  const inside = async (code: string): Promise<string> =>
    (await agent.must('execute_shell', { command: `cd ${name}; export LC_ALL=C; set -e; ${code}`, confirm: true }))
      .stdout;
  const putBack = () => bash(share, `rm -rf ${name}; cp -a ../${name} .`);
  mkdirSync(folder);
  bash(folder, script);
  bash(share, `cp -a ${name} ..`);

  await agent.must('import_files', { source: `/mnt/work/${name}/${top}/${part}`, path: name });
  expect(await inside(STATUS), script).toBe(onHost(STATUS));
  expect(await inside(FILES), script).toBe(onHost(FILES));

  const story = `${script}\n# In the copy:\n${edits}`;
  await inside(edits);
  onHost(edits);
  const [status, files, tree] = [onHost(STATUS), onHost(FILES), onHost(TREE)];
  expect(await inside(STATUS), story).toBe(status);

  putBack();
  const patch = await installation.pymcp(['diff', `s:${name}`]);
  expect(patch.code, patch.stderr).toBe(0);
  // A file that is moved to an ignored name is not deleted, and the result says so.
  if (patch.stderr.includes('seem moved')) return expect(patch.stderr).toContain('(ignored)');
  if (patch.bytes.length > 0) onHost('git apply', patch.bytes);
  expect(onHost(TREE), story).toBe(tree);

  putBack();
  await agent.must('apply_changes', { path: name, confirm: true });
  expect([onHost(FILES), onHost(STATUS)], story).toEqual([files, status]);

  await inside('git add -A --sparse .; git commit -q --allow-empty -m "Édit" -m "From here on"');
  const commits = await installation.pymcp(['diff', '--commits', `s:${name}`]);
  expect(commits.code, commits.stderr).toBe(0);
  onHost('git add -A --sparse .');
  const committed = onHost('git write-tree');
  onHost('git reset -q --hard');
  if (commits.bytes.length > 0) onHost('git am -q', commits.bytes);
  expect(onHost('git ls-tree -r HEAD'), story).toBe(onHost(`git ls-tree -r ${committed}`));
  if (commits.bytes.length > 0) expect(onHost('git log -1 --format=%B')).toBe('Édit\n\nFrom here on\n\n');
  expect((await installation.pymcp(['diff', '--commits', `s:${name}`])).stdout).toBe('');
});
