import { expect, test } from 'vitest';
import { Installation } from '../support/installation.ts';

test('`setup --python` builds an environment that a project for that version is sent to', async () => {
  const installation = new Installation({ PYMCP_POLICY: 'trusted' });
  expect((await installation.pymcp(['setup', '--yes', '--python', '2.7'])).stderr).toContain('takes one of 3.10');
  expect(await installation.pymcp(['setup', '--yes', '--python', '3.10'])).toMatchObject({ code: 0 });
  const all = await installation.serve();
  const [usual, older] = [all.in('usual'), all.in('older')];
  await older.must('list_directory', { environment: 'py3.10' });
  for (const agent of [usual, older])
    await agent.write(
      'old/pyproject.toml',
      '[project]\nname = "old"\nrequires-python = "<3.11"\ndependencies = ["six"]',
    );
  expect((await usual.call('install_packages', { project: 'old' })).error).toMatchObject({
    code: 'python_version_mismatch',
    next_step: expect.stringContaining('environment: "py3.10"'),
  });
  await older.must('install_packages', { project: 'old' });
  expect(
    (await older.python('import sys, pandas as pd; table = pd.Series([1, 2]); table.plot()')).pictures,
  ).toHaveLength(1);
  await older.must('reset_session', { keep_variables: true, confirm: true });
  expect(await older.value('[sys.version_info.minor, int(table.sum())]')).toEqual([10, 3]);
});
