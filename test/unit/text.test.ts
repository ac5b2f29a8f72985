import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeFile, detectEncoding } from '../../src/base/encodings.ts';
import { PymcpError } from '../../src/base/errors.ts';
import { replaceIn } from '../../src/core/files/editing/replace.ts';
import { Secrets } from '../../src/telemetry/secrets.ts';
import { parseRequirement } from '../../src/core/packages/requirement.ts';

const made = (...parts: string[]) =>
  fc.array(fc.constantFrom(...parts), { maxLength: 12 }).map((each) => each.join(''));
const text = made('a', 'é', '語', '😀', ' ', '\n', '$&');
const saved = fc.constantFrom<(text: string) => Buffer>(
  (plain) => Buffer.from(plain),
  (plain) => Buffer.from(`\ufeff${plain.replaceAll('\n', '\r\n')}`),
  (plain) => Buffer.from(`\ufeff${plain.replaceAll('\n', '\r\n')}`, 'utf16le'),
  (plain) => Buffer.from(`\ufeff${plain}`, 'utf16le').swap16(),
);

test('a file reads the same however it was saved', () => {
  fc.assert(fc.property(text, saved, (plain, save) => decodeFile(save(plain)) === plain));
});

const latin1 = (bytes: string) => Buffer.from(bytes, 'latin1');
const damaged = (plain: string) => Buffer.concat([Buffer.from(plain), latin1('\x92'), Buffer.from(' old\n')]);

test.each([
  ['one accent and one bad byte', damaged('café '), 'utf-8'],
  ['English with a bad byte', damaged(`${'That is all of it. '.repeat(900)}Zoë Müller`), 'utf-8'],
  ['Japanese with a bad byte', damaged('日本語のテキストです。'), 'utf-8'],
  ['a mark and a bad byte', damaged('\ufeff'), 'utf-8-bom'],
  ['a coloured log with a bad byte', damaged('\x1b[32m✓\x1b[0m'), 'utf-8'],
  ['a short table', latin1('name;city\nM\xfcller;K\xf6ln\n'), 'windows-1252'],
  ['curly quotes', latin1('\x93quoted\x94'), 'windows-1252'],
  ['a late accent', latin1(`${'plain\n'.repeat(9000)}caf\xe9\n`), 'windows-1252'],
  ['a byte that Windows leaves out', latin1('caf\xe9 \x81 old\n'), 'windows-1252'],
  ['UTF-16 with no mark', Buffer.from('name,café\r\n', 'utf16le'), 'utf-16le'],
  ['the same, big-endian', Buffer.from('name,café\r\n', 'utf16le').swap16(), 'utf-16be'],
  ['UTF-16 with no Latin letter', Buffer.from('\ufeff日本', 'utf16le'), 'utf-16le'],
  ['every byte', Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)), undefined],
  ['zeros', Buffer.alloc(100), undefined],
])('%s is recognised', (_, bytes, encoding) => {
  expect(detectEncoding(bytes)).toBe(encoding);
});

test('an edit of UTF-8 with a bad byte writes UTF-8, and keeps that byte', async () => {
  const { content } = await replaceIn(damaged('café'), { oldText: 'old', newText: 'né €', all: false }, 'f');
  expect(content).toEqual(Buffer.concat([Buffer.from('café'), latin1('\x92'), Buffer.from(' né €\n')]));
});

test('an edit gives the file that saving the edited text would', async () => {
  await fc.assert(
    fc.asyncProperty(text, text, text, saved, async (before, newText, after, save) => {
      const { content } = await replaceIn(
        save(`${before}OLD\nTEXT${after}`),
        { oldText: 'OLD\nTEXT', newText, all: false },
        'f',
      );
      expect(content).toEqual(save(before + newText + after));
    }),
  );
});

test('no requirement reaches the installer as an option or as two lines', () => {
  const given = made(
    'lib',
    '==1',
    '[a]',
    ' ',
    '-',
    '--pre',
    '-r ',
    ';',
    'os_name=="x"',
    '\n',
    '\r',
    '\\',
    '@',
    'https://a.invalid/a.whl',
    '#',
    ' --hash=sha256:ab',
  );
  fc.assert(
    fc.property(given, (each) => {
      try {
        const parsed = parseRequirement(each);
        return parsed.kind === 'path' || !/(^|\s)-(?!-hash=)|[\r\n]|\\$/.test(parsed.line);
      } catch (error) {
        return error instanceof PymcpError;
      }
    }),
    { numRuns: 20_000 },
  );
});

test('a secret is masked wherever a stream is cut', async () => {
  const secrets = new Secrets();
  secrets.add('s3cret');
  await fc.assert(
    fc.asyncProperty(fc.array(fc.constantFrom('s3', 'cret', 's', '3c', 'ret', 's3cret', ' ')), async (parts) => {
      let masked = '';
      const chunks = (async function* () {
        for (const part of parts) yield Buffer.from(part);
      })();
      for await (const chunk of secrets.maskStream(chunks)) masked += chunk.toString();
      expect(masked).toBe(parts.join('').replaceAll('s3cret', '[masked]'));
    }),
  );
});
