import { Duplex } from 'node:stream';
import { setImmediate as turn } from 'node:timers/promises';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { isPublic, mayConnect, parseTarget, rulesFor } from '../../src/gateway/address-guard.ts';
import { Egress } from '../../src/gateway/egress.ts';
import { parseMirrorPath } from '../../src/gateway/mirror.ts';
import { parsePage, renderPage } from '../../src/gateway/simple-api.ts';
import { type HostRule, parseHostRule } from '../../src/policy/host-rules.ts';

const rules = (...texts: string[]) => texts.map((text) => parseHostRule(text) as HostRule);
const soup = (...parts: string[]) =>
  fc
    .array(fc.oneof({ weight: 6, arbitrary: fc.constantFrom(...parts) }, fc.string({ unit: 'binary', maxLength: 3 })), {
      maxLength: 14,
      size: 'max',
    })
    .map((each) => each.join(''));

describe('the address guard, as a pure function', () => {
  test.each([
    '0.0.0.0',
    '127.0.0.1',
    '10.1.2.3',
    '172.16.0.1',
    '192.168.1.1',
    '169.254.169.254',
    '100.64.0.1',
    '224.0.0.1',
    '255.255.255.255',
    '::',
    '::1',
    'fe80::1',
    'fd00::1',
    '::ffff:10.0.0.1',
    '::10.0.0.1',
    '64:ff9b::a00:1',
    '2002:a00:1::',
    '2001::1',
  ])('%s is not public', (address) => {
    expect([isPublic(address), mayConnect(rules('example.com'), address)]).toEqual([false, false]);
  });

  test('a public address is allowed, and another only in a listed range', () => {
    expect(
      ['93.184.216.34', '2606:4700::1', '10.1.2.3', '::ffff:10.1.2.3', '10.2.0.1'].map((address) =>
        mayConnect(rules('a.corp@10.1.0.0/16'), address),
      ),
    ).toEqual([true, true, true, true, false]);
    expect(mayConnect([], '93.184.216.34')).toBe(false);
  });

  test.each([
    ['example.com', 'EXAMPLE.com.:443', true],
    ['example.com', 'example.com:22', false],
    ['example.com:22', 'example.com:22', true],
    ['example.com', 'a.example.com:443', false],
    ['*.example.com', 'a.b.example.com:80', true],
    ['*.example.com', 'badexample.com:80', false],
    ['*.example.com', 'example.com:80', false],
    ['example.com', 'example.com@other.example:443', false],
    ['bücher.example', 'xn--bcher-kva.example:443', true],
    ['10.0.0.0/8', '0xa000001:80', true],
  ])('the rule %s and the target %s: %s', (rule, authority, allowed) => {
    const target = parseTarget(authority);
    expect(target !== undefined && rulesFor(rules(rule), target).length > 0).toBe(allowed);
  });

  test('any text gives a plain host and port, or nothing', () => {
    const text = soup(
      'example.com',
      '.',
      ':',
      '443',
      '0',
      '[',
      ']',
      '::1',
      '@',
      '/',
      '%',
      '*.',
      '0x7f',
      ' ',
      '\\',
      '#',
    ).map((each) => `${each}:443`);
    fc.assert(
      fc.property(text, (authority) => {
        parseHostRule(authority);
        return /^[a-z0-9_.:-]+$/.test(parseTarget(authority)?.host ?? 'none');
      }),
      { numRuns: 5000 },
    );
  });
});

test('a proxy with no rule grants nothing, whatever it is sent', async () => {
  const request = soup(
    'CONNECT ',
    'GET ',
    'http://',
    'a.invalid',
    ':443',
    '/',
    ' HTTP/1.1\r\n',
    'Host: a.invalid\r\n',
    'Upgrade: x\r\n',
    'Expect: 100-continue\r\n',
    'Content-Length: 5\r\n',
    'Transfer-Encoding: chunked\r\n',
    '\r\n',
  );
  const start = fc.constantFrom(
    '',
    'CONNECT a.invalid:443 HTTP/1.1\r\n',
    'GET http://a.invalid/ HTTP/1.1\r\n',
    'GET http://',
    'CONNECT ',
  );
  let refusals = 0;
  await fc.assert(
    fc.asyncProperty(start, request, async (head, rest) => {
      let answer = '';
      const connection = new Duplex({ read() {}, write: (chunk, _, done) => ((answer += chunk), done()) }).on(
        'error',
        () => {},
      );
      new Egress({
        rules: () => ({ hosts: [], openHosts: [], mayRequest: [], secrets: [] }),
        limits: { max_connections: 1, max_mb: 1 },
        onDecision: (_, refusal) => (refusals += refusal ? 1 : -Infinity),
      }).accept(connection);
      connection.push(`${head}${rest}\r\n\r\n`);
      await turn();
      await turn();
      connection.destroy();
      expect(answer).not.toContain('HTTP/1.1 2');
    }),
  );
  expect(refusals).toBeGreaterThan(0);
});

describe('the mirror', () => {
  test('takes only a project and a file name from a path', () => {
    fc.assert(
      fc.property(soup('/simple/', 'a', '_', '.', '..', '/', '%2f', '%', '?', '#', '.whl'), (path) =>
        /^[a-z0-9]([a-z0-9-]*[a-z0-9])?$/.test(parseMirrorPath(`/simple/${path}`)?.project ?? 'none'),
      ),
      { numRuns: 5000 },
    );
  });

  test('lists only plain file names at http addresses, whatever the page, and reads its own pages back', () => {
    const link = fc.tuple(
      soup('../', '//', 'file:', 'http://', '%2f', '%', '&quot;', '[', '?'),
      soup('<b>', '&gt;', '&quot;', '&amp;', '>=3'),
    );
    fc.assert(
      fc.property(fc.array(link), soup('<base href="', '<a href=', '"', '>', 'x-1.whl', '<!--'), (links, noise) => {
        const page =
          links
            .map(
              ([href, text]) =>
                `<a href="${href}a-1.whl#sha256=${'a'.repeat(64)}" data-requires-python="${text}" data-yanked="${text}">`,
            )
            .join('') + noise;
        const files = parsePage(page, 'text/html', 'https://index.invalid/simple/a/');
        const again = parsePage(renderPage(files), 'text/html', 'http://mirror.invalid/simple/a/');
        expect(again.map(({ filename, digest }) => [filename, digest])).toEqual(
          files.map(({ filename, digest }) => [filename, digest]),
        );
        expect(again.every(({ url }) => /^http:\/\/mirror\.invalid\/simple\/a\/[^/]+$/.test(url))).toBe(true);
      }),
    );
  });
});
