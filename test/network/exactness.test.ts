import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseExact, stringifyExact } from '../../src/base/big-integers.ts';
import { checkingFields } from '../../src/gateway/body-fields.ts';
import { bypassOf, parseNoProxy } from '../../src/policy/no-proxy.ts';
import { nearName } from '../../src/sessions/near-name.ts';

test('JSON keeps every integer, and all else is as JSON.parse has it', () => {
  const large = fc.bigInt({ min: 2n ** 53n, max: 2n ** 200n }).chain((n) => fc.constantFrom(n, -n));
  const tricky = fc.constantFrom(
    '1152921504606846977',
    '"1152921504606846977\\',
    ' 11529215046068469770 ',
    0.1152921504606847,
    1.5e300,
  );
  fc.assert(
    fc.property(fc.array(fc.oneof(large, tricky, fc.string(), fc.maxSafeInteger())), (items) => {
      const text = `[${items.map((item) => (typeof item === 'bigint' ? item : JSON.stringify(item))).join()}]`;
      expect([parseExact(text), stringifyExact(items)]).toEqual([items, text]);
    }),
  );
});

test('a field is found wherever the body is cut', async () => {
  const bodies = [
    ['', 'a=1&+++%5Fmethod=DELETE'],
    ['application/json', '{"a": {"_method": "x"}, "b": "\\"", "\\u005fmethod" : "DELETE"}'],
    ['multipart/form-data', '--b\r\nContent-Disposition: form-data; name="_method"\r\n\r\nDELETE\r\n--b--'],
  ];
  for (const [type = '', body = ''] of bodies)
    for (let at = 1; at < body.length; at++) {
      const values: string[] = [];
      const stream = checkingFields(
        [type],
        ([name, value]) => void values.push(...(name === '_method' ? [value] : [])),
      );
      stream?.write(body.slice(0, at));
      expect([(await stream?.end(body.slice(at)).toArray())?.join(''), values.at(-1)]).toEqual([body, 'DELETE']);
    }
});

test.each([
  ['*', 'a.example', 443, true],
  ['corp.example', 'git.CORP.example.', 443, true],
  ['.corp.example', 'corp.example', 80, true],
  ['*.corp.example', 'a.b.corp.example', 80, true],
  ['corp.example', 'evilcorp.example', 80, false],
  ['corp.example:8443', 'corp.example', 8443, true],
  ['corp.example:8443', 'corp.example', 443, false],
  ['10.0.0.0/8', '10.200.3.4', 5432, true],
  ['10.0.0.0/8', '11.0.0.1', 80, false],
  ['192.168.*', '192.168.4.5', 80, true],
  ['fd00::/8', '[fd12::1]', 80, true],
  ['[fd12::1]:80', 'fd12:0::1', 80, true],
  ['<local>', 'wiki', 80, true],
  ...['localhost', '127.0.0.9', '[::1]', 'app.localhost'].map((host): [string, string, number, boolean] => [
    'a',
    host,
    80,
    true,
  ]),
])('with no_proxy %s, %s:%i passes the proxy by: %s', (entry, host, port, expected) => {
  expect(bypassOf([entry])(host, port)).toBe(expected);
});

test('an entry of no_proxy that means nothing is known as such', () => {
  expect(['10.0.0.0/33', 'https://corp.example', 'a b', ''].map(parseNoProxy)).toEqual(Array(4).fill(undefined));
});

test.each([
  ['session-0c9df0e3d', 'session-0c9df0e3da'],
  ['session-0c9df0e4da', 'session-0c9df0e3da'],
  ['0c9df0e3da', 'session-0c9df0e3da'],
  ['anlaysis', 'analysis'],
  ['Analysis', 'analysis'],
  ['report-2', undefined],
  ['b', undefined],
  ['session-77ba4fe926', undefined],
])('the session near %s is %s', (typed, expected) => {
  expect(nearName(typed, ['a', 'analysis', 'report-1', 'session-0c9df0e3da'])).toBe(expected);
});
