import { readTextIfThere } from '../base/files.ts';
import { packagePath } from '../base/package.ts';
import { sha256 } from '../base/text.ts';

export const RECIPE_LABEL = 'pymcp.recipe';

/** In `images`: all that each target of the Dockerfile is made from. */
const FILES = {
  python: [
    'Dockerfile',
    'packages.Dockerfile',
    'host/settings.sh',
    'python/debian.sh',
    'python/requirements.txt',
    'python/matplotlibrc',
  ],
  'python-version': ['python-version.Dockerfile', 'python/other-version.py'],
  engine: ['Dockerfile', 'host/settings.sh', 'engine/start.sh', 'engine/daemon.json', 'engine/install-runsc.sh'],
};

export type Target = keyof typeof FILES;

/** What set-up labels an image with. Undefined in the server's own image, which has no Dockerfile. */
export function recipeOf(target: Target): string | undefined {
  const texts = FILES[target].map((file) => readTextIfThere(packagePath(`images/${file}`)));
  return texts.includes(undefined) ? undefined : sha256(texts.join('\0')).slice(0, 16);
}

/** Compose builds its images with the server's, and gives them no label. */
export function isOutdated(labels: Record<string, string> | undefined, target: Target): boolean {
  const [built, wanted] = [labels?.[RECIPE_LABEL], recipeOf(target)];
  return built !== undefined && wanted !== undefined && built !== wanted;
}
