// @module-tag slow
// @module-tag kubernetes
// Variables and files together, through rewinds, forks and kills. ../model.test.ts has the files in depth.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { crash, saved } from '../support/variables.ts';

interface State {
  variables: Record<string, number>;
  files: Record<string, string>;
}

const change = { name: fc.constantFrom('a', 'b', 'c'), value: fc.nat(9), writes: fc.boolean() };
const action = fc.oneof(
  { weight: 6, arbitrary: fc.record({ kind: fc.constantFrom('set', 'set', 'delete', 'dry'), ...change }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('rewind'), back: fc.nat(3) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('kill') }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('fork') }) },
);

// A dry run is no step of the session's, so looking changes nothing.
const LOOK = `dict(
  variables={name: globals()[name] for name in 'abc' if name in globals()},
  files={name: open(name).read() for name in __import__('os').listdir()})`;
const look = (agent: Agent) => agent.value(LOOK, { dry_run: true });

test('random code, dry runs, rewinds, forks and kills match a simple model', async () => {
  const server = await serve({ PYMCP_POLICY: 'trusted' });
  let agent = server.in('first');
  let now: State = { variables: {}, files: {} };
  /** The state before each step of this session, oldest first. */
  let history: State[] = [];
  const done = new Set<string>();
  for (const next of fc.sample(action, Number(process.env.RUNS ?? 40))) {
    const before = now;
    if ('name' in next) {
      const { kind, name, value, writes } = next;
      const { [name]: _, ...others } = now.variables;
      const code = kind === 'delete' ? `globals().pop('${name}', 0)` : `${name} = ${value}`;
      await agent.value(writes ? `${code}; open('${name}', 'w').write('${value}')` : code, { dry_run: kind === 'dry' });
      const files = writes ? { ...now.files, [name]: `${value}` } : now.files;
      if (kind !== 'dry') now = { variables: kind === 'delete' ? others : { ...others, [name]: value }, files };
    } else if ('back' in next) {
      if (next.back >= history.length) continue;
      const { executions } = await agent.must('inspect_session', { include: ['executions'] });
      const checkpoint = next.back === 0 ? undefined : (executions[next.back] as Fields).checkpoint;
      await agent.must('undo', { variables: true, checkpoint, confirm: true });
      now = history.at(-1 - next.back) as State;
    } else if (next.kind === 'kill') {
      await crash(agent);
    } else {
      const { fork } = await agent.must('fork_session');
      await agent.must('delete_session', { confirm: true });
      [agent, history] = [server.in(fork), []];
    }
    if (next.kind !== 'dry' && next.kind !== 'fork') history.push(before);
    done.add(next.kind);
    await saved(agent);
    expect(await look(agent), JSON.stringify(next)).toEqual(now);
  }
  expect(done.size).toBe(6);
});
