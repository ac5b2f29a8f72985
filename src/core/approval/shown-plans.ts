import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { readTextIfThere, removeOlderThan, writeWhole } from '../../base/files.ts';
import { DAY_MS } from '../../base/stored.ts';
import { sha256 } from '../../base/text.ts';

/** What a preview has shown. */
export interface Plan {
  /** The names by which a later call may ask for the same thing. */
  subjects: string[];
  /** Differs whenever the preview would be of something else. */
  digest: string;
  /** What it is a part of. That one's preview counts if this has had none. */
  whole?: Plan;
}

const KEPT_PLANS = 500;
const KEPT_MS = 90 * DAY_MS;

/**
 * The previews that one viewer has had of one tool in one session, and has not acted on. They are in the state folder,
 * since a restart or another command may come between a preview and its approval. A line is a digest and its subjects.
 */
export class ShownPlans {
  readonly #folder: string;
  readonly #file: string;

  constructor(stateDir: string, viewer: (string | undefined)[]) {
    this.#folder = join(stateDir, 'previews');
    this.#file = join(this.#folder, sha256(viewer.join('\n')).slice(0, 32));
  }

  digestFor(subjects: string[]): string | undefined {
    return this.#lines()
      .findLast((line) => isAbout(line, subjects))
      ?.split(' ')[0];
  }

  differs(plan: Plan): boolean {
    const shown = this.digestFor(plan.subjects);
    return shown === undefined ? plan.whole !== undefined && this.differs(plan.whole) : shown !== plan.digest;
  }

  note({ subjects, digest }: Plan): void {
    const others = this.#lines().filter((line) => !isAbout(line, subjects));
    if (others.length === 0) removeOlderThan(KEPT_MS, this.#folder);
    writeWhole(this.#file, [...others.slice(-KEPT_PLANS), [digest, ...subjects.map(sha256)].join(' ')].join('\n'));
  }

  forget(subjects: string[]): void {
    const lines = this.#lines();
    const others = lines.filter((line) => !isAbout(line, subjects));
    if (others.length === 0) rmSync(this.#file, { force: true });
    else if (others.length < lines.length) writeWhole(this.#file, others.join('\n'));
  }

  #lines(): string[] {
    return readTextIfThere(this.#file)?.split('\n') ?? [];
  }
}

function isAbout(line: string, subjects: string[]): boolean {
  return subjects.some((subject) => line.includes(` ${sha256(subject)}`));
}
