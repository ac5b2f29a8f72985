/** Where code has sent something, which no undo takes back. */
export interface Reached {
  hosts: string[];
  tools: string[];
}

type Names = Record<keyof Reached, Set<string>>;

const MAX_NAMES = 100;
const none = (): Names => ({ hosts: new Set(), tools: new Set() });

/** A session's connections count for each execution that is running, or if none is, for the next. */
export class Reach {
  readonly #running = new Set<Names>();
  #between = none();

  note(kind: keyof Reached, name: string): void {
    for (const names of this.#running.size > 0 ? this.#running : [this.#between])
      if (names[kind].size < MAX_NAMES) names[kind].add(name);
  }

  /** The result ends the watch. */
  watch(): () => Reached | undefined {
    const names = this.#between;
    this.#between = none();
    this.#running.add(names);
    return () => {
      this.#running.delete(names);
      return names.hosts.size + names.tools.size > 0 ? { hosts: [...names.hosts], tools: [...names.tools] } : undefined;
    };
  }
}
