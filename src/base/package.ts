import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

/** A path inside the installed package. Source and built code lie equally deep in it. */
export function packagePath(relative: string): string {
  return fileURLToPath(new URL(`../../${relative}`, import.meta.url));
}

export function packageJson<T>(relative: string): T {
  return JSON.parse(readFileSync(packagePath(relative), 'utf8')) as T;
}

export const version: string = packageJson<{ version: string }>('package.json').version;
