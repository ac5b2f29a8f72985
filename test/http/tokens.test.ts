import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import * as files from '../../src/base/files.ts';
import { createCore } from '../../src/server/create-core.ts';
import { Tokens } from '../../src/server/http/tokens.ts';
import { loadSettings } from '../../src/policy/settings.ts';
import { folderWith } from '../support/cleanup.ts';
import { Installation } from '../support/installation.ts';

test('a token may be stored as its hash, which is then no token itself', async () => {
  const { stdout: line, stderr } = await new Installation().pymcp(['token', '--new', 'ann']);
  const file = join(
    folderWith({ tokens: Buffer.from(`\ufeff${line.trim().toUpperCase().replace('ANN', 'ann')}\r\n`, 'utf16le') }),
    'tokens',
  );
  const tokens = new Tokens(createCore(await loadSettings({ PYMCP_TOKENS_FILE: file, PYMCP_STATE_DIR: folderWith() })));
  const who = (token = '') => tokens.principalOf({ headers: { authorization: `Bearer ${token.trim()}` } });
  expect([who(stderr.split(' ').at(-1)), who(line.trim().slice(4)), who(line.trim().slice(11)), who()]).toEqual([
    'ann',
    undefined,
    undefined,
    undefined,
  ]);
});

test('a token file that cannot be read admits nobody, until it can', async () => {
  const file = join(folderWith({ tokens: 'ann:first-0123456789ab' }), 'tokens');
  const settings = await loadSettings({ PYMCP_TOKENS_FILE: file, PYMCP_STATE_DIR: folderWith() });
  const tokens = new Tokens(createCore(settings));
  files.writeWhole(file, 'ann:second-0123456789a');
  vi.spyOn(files, 'readTextIfThere').mockImplementationOnce(() => {
    throw new Error('EMFILE: too many open files');
  });
  const who = (token: string) => tokens.principalOf({ headers: { authorization: `Bearer ${token}` } });
  expect([who('second-0123456789a'), who('second-0123456789a'), who('first-0123456789ab')]).toEqual([
    undefined,
    'ann',
    undefined,
  ]);
});
