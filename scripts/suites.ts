import { readdirSync, readFileSync } from 'node:fs';
import { packagePath } from '../src/base/package.ts';

/** Each of these folders of test/ is a suite of its own, since its tests need a machine that is set up for them. */
const FOLDER_SUITES = ['install', 'stack', 'machine', 'kubernetes', 'open-webui'];
/** Elsewhere, a file leaves `npm test` for one of these suites with `// @module-tag NAME`. */
export const TAGGED_SUITES = ['slow', 'load', 'packages', 'keycloak'];

/** Every test file by its path in test/. Vitest itself would have to run a file's set-up to learn its tags. */
export const testFiles = readdirSync(packagePath('test'), { recursive: true, encoding: 'utf8' })
  .filter((file) => file.endsWith('.test.ts'))
  .map((file) => {
    const text = readFileSync(packagePath(`test/${file}`), 'utf8');
    const tags: string[] = text.match(/(?<=^\/\/ @module-tag )\S+/gm) ?? [];
    const suite =
      FOLDER_SUITES.find((name) => file.startsWith(`${name}/`)) ?? TAGGED_SUITES.find((name) => tags.includes(name));
    return { file, text, tags, suite: suite ?? 'quick' };
  });
