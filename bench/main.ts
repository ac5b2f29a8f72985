// `npm run bench` measures, and rewrites the rows in docs/performance.md. `npm run bench -- warm forks` does only those.
import { writeFileSync } from 'node:fs';
import { sectionOf, withSection } from '../scripts/sections.ts';
import { packagePath } from '../src/base/package.ts';
import { cleanUp } from '../test/support/cleanup.ts';
import { copy, install, large, small } from './files.ts';
import { crowd, growth, longSession } from './growth.ts';
import { type Row, watchStolenTime } from './measure.ts';
import { broker, tools } from './outside.ts';
import { ephemeral } from './ephemeral.ts';
import { dry, undo } from './reversing.ts';
import { projects } from './projects.ts';
import { line, table } from './report.ts';
import { stalls } from './stalls.ts';
import { memory, server, sessions } from './starts.ts';
import { variables } from './variables.ts';
import { cluttered, early, forks, launcher, paced, warm } from './warm.ts';

const parts: Record<string, () => Promise<Row[]>> = {
  warm,
  early,
  paced,
  cluttered,
  launcher,
  forks,
  undo,
  dry,
  ephemeral,
  variables,
  sessions,
  server,
  memory,
  small,
  large,
  copy,
  projects,
  broker,
  tools,
  install,
  crowd,
  growth,
  long: longSession,
  stalls,
};
// `crowd` needs a newer runsc or a larger machine.
const USUAL = Object.keys(parts).filter((name) => name !== 'crowd');
const asked = process.argv.slice(2);
const PAGE = 'docs/performance.md';

for (const name of asked.length > 0 ? asked : USUAL) {
  const part = parts[name];
  if (!part) throw new Error(`There is no part "${name}". There are: ${Object.keys(parts).join(', ')}.`);
  const stolen = watchStolenTime();
  const measured = await part().finally(cleanUp);
  console.log(measured.map(line).join('\n'));
  if (stolen() > 0.05)
    console.warn(
      `This machine's host kept ${Math.round(stolen() * 100)}% of its CPU time. Measure \`${name}\` again when it is quieter.`,
    );
  writeFileSync(packagePath(PAGE), withSection(PAGE, 'bench', table(measured, sectionOf(PAGE, 'bench'))));
}
