import { isDeepStrictEqual } from 'node:util';
import type { Agent, Fields } from '../../test/support/agent.ts';
import { Twins } from '../../test/support/twins.ts';

export interface Example {
  source: string;
  name: string;
  cells: string[];
}

/** Fails if a resume after every cell makes a difference that no notice names. */
export async function compareResumed(server: Agent, packages: string[], examples: Example[]): Promise<void> {
  const twins = new Twins(server, 'examples');
  await twins.call('install_packages', { packages, wait_secs: 590 });
  const verdicts: Record<string, number> = {};
  for (const example of examples) {
    const differing = await firstDifference(twins, example, true);
    const named = twins.differences;
    const varies = differing && (await firstDifference(twins, example, false));
    const verdict = !differing ? 'same' : varies ? 'varies by itself' : named.length > 0 ? 'named' : 'not named';
    verdicts[verdict] = (verdicts[verdict] ?? 0) + 1;
    console.log(example.name, verdict, ...named, ...(varies ? [] : (differing ?? [])));
  }
  console.table(verdicts);
  if (verdicts['not named']) process.exitCode = 1;
}

async function firstDifference(twins: Twins, { cells }: Example, resuming: boolean): Promise<unknown[] | undefined> {
  await twins.call('reset_session', { confirm: true });
  twins.notices = '';
  for (const code of cells) {
    const shown = await twins.run(code);
    if (!isDeepStrictEqual(...shown)) return [code, ...shown.map(brief)];
    if (resuming) await twins.interrupt('resume');
  }
  // It loads the last cell's variables, and says what they lack.
  await twins.run('pass');
  return undefined;
}

const brief = (shown: Fields) => ({ ...shown, pictures: shown.pictures.map((data: string) => data.length) });
