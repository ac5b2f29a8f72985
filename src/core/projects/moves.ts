import type { Row } from '../../sandbox/baseline.ts';
import { isGenerated } from '../../shares/generated.ts';
import { nameOf } from '../../shares/paths.ts';
import type { Entry } from '../../shares/entry.ts';

/** Finds where a deleted file may have gone, among files that will not reach the host. */
export class Destinations {
  readonly #byContent = new Map<string, string>();
  readonly #byName = new Map<string, string>();

  add(path: string, { base, now }: Row): void {
    const parts = path.split('/');
    if (!now || now.kind === 'd' || parts.includes('.git')) return;
    if (now.size > 0 || now.kind === 'l') this.#byContent.set(contentOf(now), path);
    // It may have been edited after the move. But what installers put down has every common name.
    if (!base && !parts.some((part) => isGenerated(part) || part === 'site-packages'))
      this.#byName.set(stemOf(path), path);
  }

  of(path: string, base: Entry): string | undefined {
    return base.kind === 'd' ? undefined : (this.#byContent.get(contentOf(base)) ?? this.#byName.get(stemOf(path)));
  }
}

function contentOf({ kind, size, content }: Entry): string {
  return `${kind} ${size} ${content}`;
}

function stemOf(path: string): string {
  return nameOf(path).replace(/(?<=.)\..*/s, '');
}
