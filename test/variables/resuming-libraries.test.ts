// @module-tag slow
// As resuming.test.ts, with more stops, and with libraries from the real index, which the tests' cluster cannot reach.
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { roundsOf, Twins } from '../support/twins.ts';

const PACKAGES = `altair attrs beautifulsoup4 duckdb faker lightgbm networkx plotly polars pydantic pytz pyyaml requests
  scikit-learn scipy seaborn shapely sortedcontainers statsmodels sympy xarray`.split(/\s+/);
const CLASSES = `sorted({f'{type(each).__module__}.{type(each).__qualname__}' for each in list(globals().values())})`;

let all: Agent;
beforeAll(async () => {
  all = await serve({ PYMCP_POLICY: 'trusted' });
});

const classes = new Set<string>();

test.each([
  ['standard', 3],
  ['image', 4],
  ['installed', 12],
])('the %s cells show the same, however often the session stops', { timeout: 1_200_000 }, async (file, oneIn) => {
  const twins = new Twins(all, file);
  if (file === 'installed') await twins.call('install_packages', { packages: PACKAGES, wait_secs: 590 });
  await twins.expectTheSame(roundsOf(file), oneIn);
  expect(twins.differences.filter((clause) => !clause.startsWith('any settings inside'))).toEqual([]);
  for (const name of await all.in(`${file}-steady`).value(CLASSES)) classes.add(name);
});

test('those had over 100 classes of 25 libraries, beside the standard one', async () => {
  const standard: string[] = await all.value("import sys; [*sys.stdlib_module_names, '__main__', 'ledger']");
  const libraries = [...classes].map((name) => name.split('.')[0] ?? '').filter((name) => !standard.includes(name));
  expect.soft(libraries.length).toBeGreaterThanOrEqual(100);
  expect(new Set(libraries).size).toBeGreaterThanOrEqual(25);
});
