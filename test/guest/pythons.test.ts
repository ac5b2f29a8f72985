// @module-tag slow
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { cached, condaInstall } from '../support/programs.ts';
import { ALL_PASSED, pytest } from './pytest.ts';

for (const version of ['3.10', '3.14'])
  test(`the guest's tests pass on CPython ${version}`, { tags: ['smoke'] }, async () => {
    const prefix = await cached(`cpython-${version}`, (folder) => condaInstall(folder, [`python=${version}`]));
    const report = await pytest(`pytest-${version}`, join(prefix, 'bin/python3'));
    expect(report).toContain(`Python ${version}.`);
    expect(report).toMatch(ALL_PASSED);
  });
