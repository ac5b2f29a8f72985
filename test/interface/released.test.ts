// What a program written against the released interface relies on: nothing of it is removed or narrowed.
import { expect, test } from 'vitest';
import { packageJson } from '../../src/base/package.ts';
import type { Fields } from '../support/agent.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';

const released = packageJson<Fields>('test/fixtures/released-a8c687e.json');
const installation = new Installation({ MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_TOKENS: tokensOf('ann') });

/** Where `now` refuses something that `then` took, or no longer has a field of it. */
function narrowings(then: Fields, now: Fields | undefined, at: string): string[] {
  if (!now) return [`${at} is gone`];
  if (now.anyOf && !then.anyOf && now.anyOf.some((each: Fields) => narrowings(then, each, at).length === 0)) return [];
  const bounds = (keys: string[], isTighter: (old: number, present: number) => boolean) =>
    keys.filter((key) => key in now && (!(key in then) || isTighter(then[key], now[key])));
  const tighter = [
    ...bounds(['maximum', 'maxLength', 'maxItems', 'maxProperties'], (old, present) => present < old),
    ...bounds(['minimum', 'exclusiveMinimum', 'minLength', 'minItems'], (old, present) => present > old),
    ...['type', ...(now.pattern ? ['pattern'] : []), 'const', 'default'].filter(
      (key) => JSON.stringify(now[key]) !== JSON.stringify(then[key]),
    ),
    ...(now.enum ? (then.enum ?? ['any value']).filter((value: unknown) => !now.enum.includes(value)) : []),
    ...(now.required ?? [])
      .filter((name: string) => !then.required?.includes(name))
      .map((name: string) => `required ${name}`),
  ];
  const inner = ['properties', 'anyOf'].flatMap((group) =>
    Object.entries<Fields>(then[group] ?? {}).flatMap(([name, each]) =>
      narrowings(each, now[group]?.[name], `${at}.${name}`),
    ),
  );
  const single = ['items', 'additionalProperties'].flatMap((key) =>
    typeof then[key] === 'object' ? narrowings(then[key], now[key], `${at}[]`) : [],
  );
  return [...tighter.map((what) => `${at}: ${what}`), ...inner, ...single];
}

test('the check sees a removal and a narrowing', () => {
  const then = { properties: { a: { maxLength: 9 }, b: { enum: ['x', 'y'] }, c: {} } };
  const now = { properties: { a: { maxLength: 8 }, b: { enum: ['x', 'z'] } }, required: ['a'] };
  expect(narrowings(then, now, 't')).toEqual(['t: required a', 't.a: maxLength', 't.b: y', 't.c is gone']);
});

test("tools' arguments and result fields", async () => {
  const { tools } = await (await installation.serve()).client.listTools();
  const found = Object.entries<Fields>(released.tools).flatMap(([name, { input, output }]) => {
    const tool = tools.find((each) => each.name === name);
    return [...narrowings(input, tool?.inputSchema, name), ...narrowings(output, tool?.outputSchema, `${name} result`)];
  });
  // A result may gain a field that is always there.
  expect(found.filter((each) => !/ result.*: required /.test(each))).toEqual([]);
});

test('settings and their variables', async () => {
  const { otherVariables, policyVariables } = await import('../../src/policy/variables.ts');
  expect(narrowings(released.policy, packageJson('policies/policy.schema.json'), 'policy')).toEqual([
    // CHANGELOG.md has each of these.
    'policy.hide_secrets: default',
    'policy.limits.history_mb: default',
    'policy.limits.history_file_mb: default',
    'policy.limits.variables_mb: default',
    'policy.audit.code: default',
  ]);
  expect(policyVariables).toMatchObject(released.policyVariables);
  expect(Object.keys(otherVariables)).toEqual(expect.arrayContaining(released.otherVariables));
});

test('commands and their flags', async () => {
  for (const [command, flags] of Object.entries<string[]>(released.flags)) {
    const { stdout } = await installation.pymcp([command, '--help']);
    expect(stdout).toContain(`Usage: pymcp ${command}`);
    expect(stdout.match(/(?<=^ {2})--[\w-]+(?: <)?/gm) ?? []).toEqual(expect.arrayContaining(flags));
  }
});

test('routes', async () => {
  const server = await HttpServer.start(installation, { mode: 'sse' });
  const isRouted = async (route: string) => {
    const [method, path = ''] = route.split(' ');
    const answer = await server.fetch('ann', path, { method });
    return answer.status !== 404
      ? (await answer.body?.cancel(), true)
      : !(await answer.text()).includes('no such route');
  };
  expect(await isRouted('GET /api/nothing')).toBe(false);
  for (const route of released.routes) expect(await isRouted(route), route).toBe(true);
});
