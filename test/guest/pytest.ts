import { readFileSync } from 'node:fs';
import { packagePath } from '../../src/base/package.ts';
import { run } from '../support/programs.ts';

const IMAGE = readFileSync(packagePath('images/python/requirements.txt'), 'utf8');
const READERS = IMAGE.match(/^(firecrawl-anydoc|office-oxide|openpyxl|pypdfium2|xlrd)==\S+/gm) ?? [];
// Later releases of Hypothesis lack CPython 3.10.
const TOOLS = ['pytest==9.2.0', 'hypothesis==6.168.5', 'cloudpickle==3.1.3', ...READERS];

/** Runs the guest's own tests on that Python, with tools that are kept in `.cache/<name>`. Gives pytest's report. */
export async function pytest(name: string, python: string, ...args: string[]): Promise<string> {
  const cwd = packagePath('.');
  await run('bash', ['scripts/python-tools.sh', name, ...TOOLS], { cwd, env: { ...process.env, PYTHON: python } });
  const seed = process.env.SEED ? [`--hypothesis-seed=${process.env.SEED}`] : [];
  return run(packagePath(`.cache/${name}/bin/python`), ['-m', 'pytest', '--tb=short', ...seed, ...args], { cwd });
}

/** pytest's last line, when nothing failed and nothing was skipped. */
export const ALL_PASSED = /= \d+ passed(, \d+ warnings?)? in /;
