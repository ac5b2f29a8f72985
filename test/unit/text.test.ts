import fc from 'fast-check';
import { expect, test } from 'vitest';
import { decodeFile } from '../../src/base/encodings.ts';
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
