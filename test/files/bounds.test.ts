import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { applyPatch } from 'diff';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { digestOf, render } from '../../src/core/approval/question.ts';
import { encodeJson, JsonText, MAX_JSON_VALUES } from '../../src/base/json.ts';
import { deferred, within } from '../../src/base/waiting.ts';
import { diffOf } from '../../src/core/files/editing/diff.ts';
import { replaceIn } from '../../src/core/files/editing/replace.ts';
import { messageLines } from '../../src/server/mcp/message-lines.ts';
import { FileCache } from '../../src/gateway/file-cache.ts';
import { Events } from '../../src/telemetry/events.ts';
import { EgressAudit } from '../../src/telemetry/egress-audit.ts';
import { Secrets } from '../../src/telemetry/secrets.ts';
import { folderWith } from '../support/cleanup.ts';

const made = (most: number, ...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { maxLength: most, size: 'max' }).map((each) => each.join(''));

test('replacing all gives what replaceAll does, and a diff that leads there', async () => {
  const [long, short] = [made(120, 'a', 'b', 'ab', 'cc\n', '\n', 'é'), made(3, 'a', 'b', '\n')];
  await fc.assert(
    fc.asyncProperty(long, short, short, async (text, oldText, newText) => {
      fc.pre(oldText !== '' && text.includes(oldText));
      const edited = await replaceIn(Buffer.from(text), { oldText, newText, all: true }, 'f');
      const expected = text.replaceAll(oldText, newText);
      expect([edited.content.toString(), edited.count]).toEqual([expected, text.split(oldText).length - 1]);
      const { diff, whole } = await diffOf(edited, 'f', (each) => each);
      expect([applyPatch(text, diff), whole]).toEqual([expected, true]);
    }),
  );
});

test('a question has no character that hides, and only its own lines at the margin', () => {
  const text = made(
    40,
    '\r',
    '\n',
    '\r\n',
    '\u202e',
    '\u2028',
    '\x85',
    '\x1b',
    '\ud800',
    '😀',
    '\u3164',
    'Code:',
    'x'.repeat(16_380),
  );
  fc.assert(
    fc.property(text, text, (first, second) => {
      const question = { heading: 'Allow?', parts: [{ title: 'Code', text: first }] };
      const shown = [...render(question)].join('');
      expect(shown.replace(/⟨U\+[0-9A-F]+⟩|😀/gu, '')).toMatch(/^[ -~\n]*$/);
      expect(shown.match(/^\S.*/gm)).toEqual(['Allow?', 'Code:']);
      const other = { ...question, parts: [{ title: 'Code', text: second }] };
      expect(digestOf(question) === digestOf(other)).toBe(first === second);
    }),
    { numRuns: 100 },
  );
});

test('wherever a secret is cut, no more than seven of its characters show', () => {
  const secrets = new Secrets();
  const key = 'sk-0123456789abcdefghij';
  secrets.add(key);
  for (let cut = 8; cut < key.length; cut++) {
    expect(secrets.mask(`a ${key.slice(0, cut)}… b`)).toBe('a [masked]… b');
    expect(secrets.mask(`[… 5 bytes cut …]\n${key.slice(-cut)} b`)).toBe('[… 5 bytes cut …]\n[masked] b');
  }
  expect(secrets.mask('sk-01234 is how keys begin')).toBe('sk-01234 is how keys begin');
});

test('messages come whole however stdin is cut, and one that is too large is refused by its id', () => {
  const large = 'x'.repeat(2000);
  const messages = [
    '{"id":1}',
    `{"jsonrpc":"2.0","id":"two","method":"m","params":{"id":9,"a":"${large}"}}`,
    `{"method":"m","params":{"id":9,"a":"${large}","b":{"id":8}},"jsonrpc":"2.0","id":3}`,
    `{"method":"m","params":{"a":"${large}","id":9}}`,
    '{"id":5}',
  ];
  const bytes = Buffer.from(`${messages.join('\n')}\n`);
  fc.assert(
    fc.property(fc.integer({ min: 1, max: 3000 }), (size) => {
      const seen: unknown[] = [];
      const read = messageLines(1000, {
        onLine: (line) => seen.push(line),
        onRefused: (id) => seen.push(id),
      });
      for (let at = 0; at < bytes.length; at += size) read(bytes.subarray(at, at + size));
      expect(seen).toEqual(['{"id":1}\n', 'two', 3, null, '{"id":5}\n']);
    }),
  );
});

test("JSON's values are counted, and what is inside its strings is not", () => {
  const spend = (text: string, size: number) => {
    const [budget, bytes] = [new JsonText(), Buffer.from(text)];
    for (let at = 0; at < bytes.length; at += size) budget.add(bytes.subarray(at, at + size));
  };
  expect(() => spend(JSON.stringify('\\",[{'.repeat(MAX_JSON_VALUES)), 65_537)).not.toThrow();
  expect(() => spend(JSON.stringify(['\\', ...Array(MAX_JSON_VALUES).fill(0)]), 3)).toThrow('JSON values');
});

test('JSON that is encoded in slices reads back the same', async () => {
  await fc.assert(
    fc.asyncProperty(fc.jsonValue(), fc.nat(3), async (value, shift) => {
      const whole = { value, long: `${'x'.repeat(shift)}${'😀"'.repeat(30_000)}`, absent: undefined };
      expect(JSON.parse(Buffer.concat(await encodeJson(whole)).toString())).toEqual(JSON.parse(JSON.stringify(whole)));
    }),
    { numRuns: 50 },
  );
});

test('a day of connections without end takes a few thousand lines, and every one is counted', () => {
  vi.useFakeTimers();
  const lines: { repeats?: number; target?: string }[] = [];
  const trail = new EgressAudit(
    new Events().on('egress', (line) => lines.push(line)),
    {},
  );
  for (let second = 0; second < 86_400; second++) {
    trail.add(`${second % 500}.example:443`, undefined);
    trail.add('refused.example:443', 'no');
    vi.advanceTimersByTime(1000);
  }
  trail.flush();
  vi.useRealTimers();
  expect(lines.length).toBeLessThan(4000);
  expect(lines.reduce((sum, { repeats = 1 }) => sum + repeats, 0)).toBe(2 * 86_400);
});

test("downloads that are under way count against the cache's size", async () => {
  const folder = folderWith();
  const cache = new FileCache(folder, 1000);
  const used = () => readdirSync(folder).reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);
  await (await cache.add('old', [Buffer.alloc(900)], { maxBytes: Infinity })).close();
  const finish = deferred();
  async function* slow() {
    yield Buffer.alloc(600);
    await finish.promise;
  }
  const downloads = ['a', 'b', 'c'].map((key) => cache.add(key, slow(), { maxBytes: Infinity }));
  await expect.poll(used).toBe(600);
  await sleep(100);
  expect(used()).toBe(600);
  finish.resolve();
  for (const file of await Promise.all(downloads))
    expect((await file.readFile().finally(() => file.close())).length).toBe(600);
  expect(used()).toBeLessThanOrEqual(1000);
});

test('a wait ends when its caller goes', async () => {
  const gone = new AbortController();
  const waiting = within(3600_000, deferred().promise, gone.signal);
  gone.abort();
  expect(await waiting).toBeUndefined();
});
