import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { cached, condaInstall, run } from '../support/programs.ts';

export const VERSION = '0.12.4';

/** Open WebUI from PyPI, with the packages of its slim image, which has no models. Gives its program. */
export async function installOpenWebUi(): Promise<string> {
  const folder = await cached(`open-webui-${VERSION}`, async (into) => {
    await condaInstall(into, ['python=3.12', 'pip']);
    const pip = (...args: string[]) =>
      run(join(into, 'bin/python'), ['-m', 'pip', 'install', '-q', '--no-compile', ...args]);
    await pip('--no-deps', `open-webui==${VERSION}`);
    const slim = readFileSync(join(into, 'lib/python3.12/site-packages/requirements-slim.txt'), 'utf8');
    writeFileSync(join(into, 'wanted.txt'), slim.replace(/^opentelemetry.*$/gm, ''));
    await pip('-r', join(into, 'wanted.txt'));
  });
  return join(folder, 'bin/open-webui');
}
