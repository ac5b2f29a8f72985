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
const FRENCH = 'Le caf\xe9 est une boisson tr\xe8s populaire en France, o\xf9 il co\xfbte d\xe9j\xe0 cher.\n';
const damaged = (plain: string) => Buffer.concat([Buffer.from(plain), latin1('\x92'), Buffer.from(' old\n')]);

test.each([
  ['a mark and a bad byte', damaged('\ufeff'), { name: 'utf-8-bom', guessed: false }],
  ['UTF-16 with no Latin letter', Buffer.from('\ufeff日本', 'utf16le'), { name: 'utf-16le', guessed: false }],
  ['a late accent', latin1(`${'plain\n'.repeat(90_000)}${FRENCH}`), { name: 'iso-8859-1', guessed: true }],
  ['UTF-16 with no mark', Buffer.from('name,café\r\n', 'utf16le'), { name: 'utf-16le', guessed: true }],
  ['the same, big-endian', Buffer.from('name,café\r\n', 'utf16le').swap16(), { name: 'utf-16be', guessed: true }],
  ['every byte', Buffer.from(Array.from({ length: 256 }, (_, byte) => byte)), undefined],
  ['zeros', Buffer.alloc(100), undefined],
])('%s is recognised', (_, bytes, encoding) => {
  expect(detectEncoding(bytes)).toEqual(encoding);
});

test('an edit in ASCII keeps all other bytes whatever the guess, or is refused', async () => {
  const noise = fc.uint8Array({ min: 0x80, maxLength: 20 }).map((bytes) => Buffer.from(bytes));
  await fc.assert(
    fc.asyncProperty(noise, noise, async (before, after) => {
      const file = (word: string) => Buffer.concat([before, latin1(` the ${word} line\n`), after]);
      const edited = await replaceIn(file('old'), { oldText: 'old', newText: 'new', all: false }, 'f').catch((e) => e);
      if (edited instanceof PymcpError) expect(edited.code).toMatch(/binary_file|invalid_argument/);
      else expect(edited.content).toEqual(file('new'));
    }),
  );
});

test('an edit of UTF-8 with a bad byte, in that encoding, keeps the byte', async () => {
  const edit = { oldText: 'old', newText: 'né €', all: false, encoding: 'utf-8' };
  const { content } = await replaceIn(damaged('café'), edit, 'f');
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
