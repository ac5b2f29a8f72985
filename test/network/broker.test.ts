import { posix } from 'node:path';
import { type Duplex, Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { PymcpError } from '../../src/base/errors.ts';
import { matchesWildcard } from '../../src/base/text.ts';
import { readRequest } from '../../src/core/execution/tool-calls.ts';
import { fitsPath } from '../../src/gateway/request-path.ts';
import { formsOf, scrub, scrubbing } from '../../src/gateway/scrubber.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { Events } from '../../src/telemetry/events.ts';
import { SecretAudit } from '../../src/telemetry/secret-audit.ts';
import { folderWith } from '../support/cleanup.ts';

const joined = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 12 }).map((all) => all.join(''));

test('a path that fits stays inside, for a server that decodes any number of times', () => {
  const fitting = joined(
    '/',
    '.',
    '..',
    '%2e',
    '%2F',
    '%25',
    '2e',
    '\\',
    '%5c',
    ';',
    'a',
    '%3f',
    '%00',
    '%c0%ae',
    '%EF%BC%8E',
  )
    .map((rest) => `/a/${rest}`)
    .filter((path) => fitsPath(['/a/*'], path));
  fc.assert(
    fc.property(fitting, (path) => {
      for (let read = path, round = 0; round < 6; round++, read = unescape(read))
        expect(
          posix.normalize(
            read
              .replaceAll('\\', '/')
              .replace(/;[^/]*/g, '')
              .replace(/\?.*/, ''),
          ),
        ).toMatch(/^\/a\//);
    }),
    { numRuns: 3000 },
  );
});

test.each([
  ['/repos/acme/*', '/repos/acme/x/.github/a%20b', true],
  ['/projects/acme%2F*', '/projects/acme%2Fx/issues', true],
  ['/café/*', '/caf%C3%A9/x', true],
  ['/repos/acme/*', '/repos/acmes/x', false],
  ['/repos/*/issues', '/repos/x/keys%3F/issues', false],
  ['/repos/*/issues', '/repos/x/keys;/issues/..', false],
])('%s and %s: %s', (pattern, path, fits) => expect(fitsPath([pattern], path)).toBe(fits));

test('a wildcard matches as a regular expression would', () => {
  fc.assert(
    fc.property(
      joined('a', 'b', '*'),
      joined('a', 'b'),
      (pattern, text) => matchesWildcard(pattern, text) === new RegExp(`^${pattern.replace(/\*+/g, '.*')}$`).test(text),
    ),
    { numRuns: 5000 },
  );
});

test('a stream is scrubbed wherever it is cut, and nothing else of it changes', async () => {
  const value = 'abab-key/abab';
  const forms = formsOf(value);
  await fc.assert(
    fc.asyncProperty(
      joined(value, 'ab', 'abab-', 'x', '*', '-key/abab', btoa(`u:${value}`)),
      fc.infiniteStream(fc.integer({ min: 1, max: 9 })),
      async (text, sizes) => {
        const chunks = [];
        for (let at = 0; at < text.length; ) chunks.push(Buffer.from(text.slice(at, (at += sizes.next().value))));
        const [streamed, whole] = [
          await buffer(Readable.from(chunks).pipe(scrubbing(forms))),
          scrub(Buffer.from(text), forms),
        ];
        expect(streamed).toHaveLength(text.length);
        expect(forms.filter((form) => streamed.includes(form))).toEqual([]);
        expect(
          [...streamed].every((byte, at) => byte === whole[at] || byte === text.charCodeAt(at) || byte === 0x2a),
        ).toBe(true);
        expect(streamed.toString().split('*').length).toBeGreaterThanOrEqual(whole.toString().split('*').length * 0.7);
        if (!forms.some((form) => text.includes(form.toString()))) expect(streamed.toString()).toBe(text);
      },
    ),
    { numRuns: 2000 },
  );
});

test('a request of mcp_tools is whole and well formed, or refused', async () => {
  const text = fc.oneof(
    fc.json(),
    fc.string({ unit: 'binary' }),
    fc
      .record({ server: fc.jsonValue(), ticket: fc.string(), arguments: fc.jsonValue() })
      .map((each) => JSON.stringify(each)),
  );
  await fc.assert(
    fc.asyncProperty(text, async (sent) => {
      const read = await readRequest(Readable.from([Buffer.from(sent)]) as Duplex, 200).catch(
        (error: unknown) => error,
      );
      if (!(read instanceof PymcpError))
        expect(read).toMatchObject({ server: expect.any(String), arguments: expect.any(Object) });
    }),
  );
});

test('every use of a secret is in the audit log, in a bounded number of lines', () => {
  const [events, lines] = [new Events(), [] as { repeats?: number }[]];
  const trail = new SecretAudit(
    events.on('secretUsed', (line) => lines.push(line)),
    {},
    50,
  );
  const allowed = Array.from({ length: 6000 }, (_, at) =>
    trail.add({ secret: 'S', host: 'h', method: 'GET', path: `/${at % 60}` }),
  );
  trail.flush();
  expect([allowed.filter(Boolean).length, lines.reduce((sum, { repeats = 1 }) => sum + repeats, 0)]).toEqual([
    5000, 5000,
  ]);
  expect(lines).toHaveLength(1100);
});

const share = folderWith({ key: 'a-key-0123', lines: 'two\nlines' });
const secret = (more: object) => ({ secrets: { S: { hosts: ['a.example'], ...more } } });

test.each([
  [secret({}), 'one of `from_env` and `from_file`'],
  [secret({ from_env: 'UNSET' }), 'UNSET is not set'],
  [secret({ from_file: `${share}/lines` }), 'one line'],
  [{ ...secret({ from_file: `${share}/key` }), shares: [share] }, 'lies in the share'],
  [{ ...secret({ from_env: 'SET' }), principals: { ci: { pass_env: ['SET'] } } }, 'would hand it to code'],
  [{ principals: { ci: { secrets: ['TYPO'] } } }, 'ci lists TYPO'],
  [{ mcp_servers: { a: { command: ['a'], env: { B: '${UNSET}' }, tools: [] } } }, 'needs UNSET'],
])('the policy %j does not start', async (policy, why) => {
  await expect(loadSettings({ SET: 'a-value' }, { policy })).rejects.toThrow(why);
});
