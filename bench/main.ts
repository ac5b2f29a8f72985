// `npm run bench` measures everything and rewrites docs/performance.md. `npm run bench -- warm forks` only prints those.
import { writeFileSync } from 'node:fs';
import { cpus } from 'node:os';
import { withSection } from '../scripts/sections.ts';
import { packagePath } from '../src/base/package.ts';
import { cleanUp } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import { copy, install, large, small } from './files.ts';
import { crowd, growth } from './growth.ts';
import type { Row } from './measure.ts';
import { chart, line, table } from './report.ts';
import { memory, server, sessions } from './starts.ts';
import { forks, warm } from './warm.ts';

const parts: Record<string, () => Promise<Row[]>> = {
  warm,
  forks,
  sessions,
  server,
  memory,
  small,
  large,
  copy,
  install,
  crowd,
  growth,
};
const asked = process.argv.slice(2);
const rows: Row[] = [];

for (const name of asked.length > 0 ? asked : Object.keys(parts)) {
  const part = parts[name];
  if (!part) throw new Error(`There is no part "${name}". There are: ${Object.keys(parts).join(', ')}.`);
  const measured = await part().finally(cleanUp);
  console.log(measured.map(line).join('\n'));
  rows.push(...measured);
}

if (asked.length === 0) {
  const { info, runtime } = await engine();
  const machine = `${cpus().length} cores (${cpus()[0]?.model.trim()}), Docker ${info.ServerVersion}, runtime \`${runtime}\`, Node ${process.version}`;
  writeFileSync(
    packagePath('docs/performance.md'),
    withSection('docs/performance.md', 'bench', `Measured on ${machine}.\n\n${table(rows)}`),
  );
  writeFileSync(packagePath('docs/performance.svg'), chart(rows));
}
