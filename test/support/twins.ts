// Runs the same cells in two sessions, of which one is resumed, rewound or forked, and compares all that they show.
import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect } from 'vitest';
import type { Agent, Fields } from './agent.ts';
import { saved, told } from './variables.ts';

const WAYS = ['resume', 'rewind', 'fork'] as const;
type Way = (typeof WAYS)[number];

/** In a file of test/cells, `===` begins a case and `---` its next cell. Gives all first cells, then all second ones. */
export function roundsOf(file: string): string[][] {
  const text = readFileSync(new URL(`../cells/${file}.txt`, import.meta.url), 'utf8');
  const cases = text
    .split(/^===.*\n/m)
    .slice(1)
    .map((each) => each.split(/^---\n/m));
  const length = Math.max(...cases.map((cells) => cells.length));
  return Array.from({ length }, (_, round) => cases.flatMap((cells) => cells[round] ?? []));
}

export class Twins {
  readonly #steady: Agent;
  #stopped: Agent;
  /** All that the one that stops was told. */
  notices = '';

  constructor(server: Agent, name: string) {
    [this.#steady, this.#stopped] = [server.in(`${name}-steady`), server.in(`${name}-stopped`)];
  }

  async call(tool: string, args: Fields): Promise<void> {
    // One after the other, as the second finds what the first has fetched.
    for (const agent of [this.#steady, this.#stopped]) await agent.must(tool, args);
  }

  /** What each shows: the steady one first. */
  async run(code: string): Promise<[Fields, Fields]> {
    const run = (agent: Agent) => agent.python(code, { timeout_secs: 300, wait_secs: 300 });
    const [steady, stopped] = await Promise.all([run(this.#steady), run(this.#stopped)]);
    this.notices += `${told(stopped)}\n`;
    return [shown(steady), shown(stopped)];
  }

  async interrupt(way: Way): Promise<void> {
    const agent = this.#stopped;
    let result: Fields;
    if (way === 'resume') result = await agent.must('reset_session', { keep_variables: true, confirm: true });
    else if (way === 'rewind') {
      await saved(agent);
      await agent.value("globals().clear(); __import__('random').seed()");
      await agent.must('undo', { variables: true, dry_run: true });
      result = await agent.must('undo', { variables: true, confirm: true });
    } else {
      result = await agent.must('fork_session');
      await agent.must('delete_session', { confirm: true });
      this.#stopped = agent.in(result.fork);
    }
    this.notices += `${told(result)}\n`;
  }

  /** It is interrupted after the first round, and before one cell in `oneIn`. Saves come in between too. */
  async expectTheSame(rounds: string[][], oneIn: number): Promise<void> {
    const cells = rounds.flat();
    const lots = fc.record({ stop: fc.nat(oneIn - 1), save: fc.nat(2), way: fc.constantFrom(...WAYS) });
    for (const [index, { stop, save, way }] of fc.sample(fc.noBias(lots), cells.length).entries()) {
      if (index === rounds[0]?.length || (index > 0 && stop === 0)) await this.interrupt(way);
      else if (index > 0 && save === 0) await saved(this.#stopped);
      const [steady, stopped] = await this.run(cells[index] as string);
      expect.soft(stopped, cells[index]).toEqual(steady);
      // A first cell only sets things up.
      if (index < (rounds[0]?.length ?? 0)) expect(steady.traceback, cells[index]).toBeUndefined();
    }
  }

  /** The clauses of all notices that name a loss or a difference. */
  get differences(): string[] {
    const heading = /^(?:Did not come back|Not as before|Not as it was then|Gone afterwards|.* in the fork): (.*)\.$/gm;
    return [...new Set([...this.notices.matchAll(heading)].flatMap(([, clauses = '']) => clauses.split('; ')))];
  }
}

function shown({ status, stdout, stderr, result, exception, pictures }: Fields): Fields {
  const texts = JSON.stringify({ status, stdout, stderr, result, traceback: exception?.traceback });
  return {
    ...JSON.parse(texts.replaceAll(/\b0x[0-9a-f]{6,}/gi, '')),
    pictures: pictures.map(({ data }: Fields) => data),
  };
}
