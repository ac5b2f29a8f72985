import ignore, { type Ignore } from 'ignore';
import { decodeFile } from '../base/encodings.ts';
import { relativeTo } from './paths.ts';

export const IGNORE_FILE = '.gitignore';
export const IGNORE_FILE_BYTES = 1 << 20;

/** The ignore files that hold in one folder. A deeper one has the last word. */
export class IgnoreRules {
  readonly #layers: { folder: string; rules: Ignore }[];

  constructor(layers: { folder: string; rules: Ignore }[] = []) {
    this.#layers = layers;
  }

  with(folder: string, file: Buffer | undefined): IgnoreRules {
    if (!file) return this;
    const rules = ignore({ ignorecase: false, allowRelativePaths: true }).add(decodeFile(file));
    return new IgnoreRules([{ folder, rules }, ...this.#layers]);
  }

  ignores(path: string, isFolder: boolean): boolean {
    for (const { folder, rules } of this.#layers) {
      const { ignored, unignored } = rules.test(relativeTo(folder, path) + (isFolder ? '/' : ''));
      if (ignored || unignored) return ignored;
    }
    return false;
  }
}
