// @module-tag kubernetes
import fc from 'fast-check';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

/** By path: a file's text, `->target` for a link, or `/` for a folder. */
type Tree = Record<string, string>;
type Step = {
  op: 'write' | 'append' | 'mkdir' | 'remove' | 'rename' | 'recreate' | 'link';
  path: string;
  other: string;
  text: string;
};

const path = fc.array(fc.constantFrom('a', 'b', 'c'), { minLength: 1, maxLength: 3 }).map((parts) => parts.join('/'));
const step = fc.record({
  op: fc.constantFrom<Step['op']>(
    'write',
    'write',
    'append',
    'mkdir',
    'remove',
    'rename',
    'rename',
    'recreate',
    'link',
  ),
  path,
  other: path,
  text: fc.constantFrom('x', 'y', 'zz', '', 'x', 'y', 'L'),
});
const action = fc.oneof(
  {
    weight: 5,
    arbitrary: fc.record({
      kind: fc.constantFrom('code', 'code', 'dry'),
      steps: fc.array(step, { minLength: 1, maxLength: 5 }),
    }),
  },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('tool'), steps: fc.tuple(step) }) },
  { weight: 2, arbitrary: fc.record({ kind: fc.constant('undo'), back: fc.nat(4) }) },
);

/** What an `L` stands for on the disk: so much that it is stored only after the call has answered. */
const LARGE = 1_050_000;
const HELPERS = `
import os, shutil
def tree(folder='.'):
    found = {}
    for entry in os.scandir(folder):
        name = entry.path[2:]
        found[name] = '->' + os.readlink(name) if entry.is_symlink() else '/' if entry.is_dir() else open(name).read().replace('L' * ${LARGE}, 'L')
        if found[name] == '/': found.update(tree(entry.path))
    return found
def parents(path): os.makedirs(os.path.dirname(path) or '.', exist_ok=True)
def write(path, other, text):
    parents(path)
    with open(path, 'w') as file: file.write(text.replace('L', 'L' * ${LARGE}))
def append(path, other, text):
    parents(path)
    with open(path, 'a') as file: file.write(text.replace('L', 'L' * ${LARGE}))
def mkdir(path, other, text): os.makedirs(path, exist_ok=True)
def remove(path, other, text): shutil.rmtree(path) if os.path.isdir(path) else os.remove(path)
def rename(path, other, text): parents(other); os.rename(path, other)
def recreate(path, other, text): remove(path, other, text); os.mkdir(path)
def link(path, other, text): parents(path); os.symlink('nowhere' + text, path)`;

const below = (root: string) => (name: string) => name === root || name.startsWith(`${root}/`);
const ancestors = (name: string) =>
  name
    .split('/')
    .slice(0, -1)
    .map((_, index, parts) => parts.slice(0, index + 1).join('/'));

/** The tree after the step, or undefined if the step is not possible in this tree. */
function apply(tree: Tree, { op, path, other, text }: Step): Tree | undefined {
  const target = op === 'rename' ? other : path;
  if (ancestors(target).some((name) => (tree[name] ?? '/') !== '/')) return undefined;
  const made = { ...tree, ...Object.fromEntries(ancestors(target).map((name) => [name, '/'])) };
  const without = Object.fromEntries(Object.entries(made).filter(([name]) => !below(path)(name)));
  const present = tree[path];
  if (op === 'mkdir') return (present ?? '/') === '/' ? { ...made, [path]: '/' } : undefined;
  if (op === 'link') return present === undefined ? { ...made, [path]: `->nowhere${text}` } : undefined;
  if (op === 'write' || op === 'append') {
    return /^(\/|->)/.test(present ?? '')
      ? undefined
      : { ...made, [path]: (op === 'append' ? (present ?? '') : '') + text };
  }
  if (present === undefined) return undefined;
  if (op !== 'rename') return op === 'remove' ? without : { ...without, [path]: '/' };
  if (other in tree || below(path)(other)) return undefined;
  const moved = Object.entries(tree).filter(([name]) => below(path)(name));
  return {
    ...without,
    ...Object.fromEntries(moved.map(([name, content]) => [other + name.slice(path.length), content])),
  };
}

function filesChanged(before: Tree, after: Tree): string[] {
  const isFile = (name: string) => (before[name] ?? '/') !== '/' || (after[name] ?? '/') !== '/';
  return Object.keys({ ...before, ...after })
    .filter((name) => before[name] !== after[name] && isFile(name))
    .sort();
}

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
  await agent.value(HELPERS);
});

async function byTool({ op, path, text }: Step): Promise<void> {
  if (op === 'mkdir') await agent.must('create_directory', { path });
  else if (op === 'remove') await agent.must('delete_file', { path, recursive: true, confirm: true });
  else
    await agent.must('write_file', {
      path,
      content: text.replace('L', 'L'.repeat(LARGE)),
      append: op === 'append',
      confirm: true,
    });
}

async function byCode(steps: Step[], dry_run: boolean, before: Tree, after: Tree): Promise<void> {
  const lines = steps.map(({ op, path, other, text }) => `${op}(*${JSON.stringify([path, other, text])})`);
  const { result_json, changes } = await agent.must('execute_python', {
    code: [...lines, 'tree()'].join('\n'),
    dry_run,
  });
  const listed = [...changes.created, ...changes.modified, ...changes.deleted].filter((name) => !name.endsWith('/'));
  expect(result_json).toEqual(after);
  expect(listed.sort((a, b) => (a < b ? -1 : 1))).toEqual(filesChanged(before, after));
}

test('random tool calls, code, dry runs and undos match a simple model byte for byte', async () => {
  let tree: Tree = {};
  /** The state before each call that changed something, oldest first. Each execution has a number too. */
  const history: { checkpoint: number; tree: Tree }[] = [];
  let checkpoint = 2;
  for (const next of fc.sample(action, Number(process.env.RUNS ?? 400))) {
    let after = tree;
    if ('back' in next) {
      const target = history.at(-1 - next.back);
      if (!target) continue;
      await agent.must('undo', { confirm: true, checkpoint: next.back === 0 ? undefined : target.checkpoint });
      after = target.tree;
    } else {
      const possible = next.steps.filter((each) => {
        const applied =
          next.kind !== 'tool' || /write|append|mkdir|remove/.test(each.op) ? apply(after, each) : undefined;
        after = applied ?? after;
        return applied;
      });
      if (next.kind !== 'tool') await byCode(possible, next.kind === 'dry', tree, after);
      else if (possible[0]) await byTool(possible[0]);
      if (next.kind === 'dry') after = tree;
    }
    const changed = 'back' in next || Object.keys({ ...tree, ...after }).some((name) => tree[name] !== after[name]);
    if (changed) history.push({ checkpoint, tree });
    checkpoint += changed || next.kind === 'code' ? 2 : 1;
    tree = after;
    expect(await agent.value('tree()'), JSON.stringify(next)).toEqual(tree);
  }
  expect(history.length).toBeGreaterThan(50);
});
