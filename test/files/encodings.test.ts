// @module-tag kubernetes
// Python's own codecs write each file and read it back, so that no library of the server's judges itself.
import { beforeAll, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { pdf } from '../support/documents.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
});

const JAPANESE = '品名,数量\nりんご,12\nみかんの箱,30\n';
const RUSSIAN = 'Товар,Количество\nяблоки,12\n';
const POLISH = 'Państwo;Wartość\nold\n';

const save = (path: string, text: string, codec: string) =>
  agent.value("open(path, 'wb').write(text.encode(codec))", { globals: { path, text, codec } });
const load = (path: string, codec: string) =>
  agent.value("open(path, 'rb').read().decode(codec)", { globals: { path, codec } });
const edit = (path: string, old_text: string, new_text: string, more: Fields = {}) =>
  agent.call('edit_file', { path, old_text, new_text, ...more });

test.each([
  ['cp932', JAPANESE, 'cp932'],
  ['cp1251', RUSSIAN, 'windows-1251'],
  ['cp1250', POLISH, 'windows-1250'],
])('%s is guessed, and the result says so', async (codec, content, encoding) => {
  await save('a.csv', content, codec);
  expect(await agent.must('read_file', { path: 'a.csv' })).toMatchObject({
    content,
    encoding,
    notices: [expect.stringContaining(`guessed to be ${encoding}`)],
  });
});

test.each([
  ['shift_jis', JAPANESE],
  ['EUC-JP', JAPANESE],
  ['gbk', '名称,数量\n苹果,12\n'],
  ['cp949', '이름,수량\n사과,12\n'],
  ['latin-1', 'café,12\n'],
  ['utf_16', JAPANESE],
  ['utf-32', JAPANESE],
  ['utf-8-sig', JAPANESE],
])('every tool takes %s', async (encoding, content) => {
  const [path, word] = ['named.csv', content.slice(0, 2)];
  await agent.must('write_file', { path, content, encoding, confirm: true });
  await agent.must('write_file', { path, content: word, encoding, append: true });
  await agent.must('edit_file', { path, old_text: '12', new_text: word, encoding });
  const expected = content.replace('12', word) + word;
  expect(await load(path, encoding)).toBe(expected);
  let joined = '';
  for (let offset = 0; offset !== undefined; ) {
    const page = await agent.must('read_file', { path, encoding, offset, max_bytes: 7 });
    [joined, offset] = [joined + page.content, page.next_offset];
  }
  expect(joined).toBe(expected);
  const found = await agent.call('search_files', { path, pattern: word, encoding });
  if (encoding === 'utf-32') expect(found.error.message).toContain('cannot decode');
  else expect(found.matches[0]).toMatchObject({ line: 1, text: expected.split('\n')[0] });
});

test('a name that is no encoding is refused', async () => {
  for (const encoding of ['hex', 'klingon', '__proto__'])
    expect((await agent.call('write_file', { path: 'x', content: 'ab', encoding })).error.code).toBe(
      'invalid_argument',
    );
});

test('a guess never decides which bytes are written', async () => {
  await save('ru', RUSSIAN, 'cp1251');
  await save('pl', POLISH, 'cp1250');
  await save('late', `${'plain\n'.repeat(20_000)}${POLISH}`, 'cp1250');
  for (const [refused, guess] of [
    [await agent.call('write_file', { path: 'ru', content: 'Côte €', append: true }), 'windows-1251'],
    [await agent.call('write_file', { path: 'late', content: 'ń', append: true }), ''],
    [await edit('pl', 'old', '£'), 'windows-1250'],
    [await edit('pl', 'Państwo', 'State'), 'windows-1250'],
  ] as const)
    expect(refused.text).toContain(`call again with \`encoding: "${guess}`);
  const lacking = await edit('pl', 'old', '£', { encoding: 'cp1250' });
  expect(lacking.error.message).toContain('cp1250 lacks');
  await agent.must('write_file', { path: 'ru', content: 'pears,3\n', append: true });
  await agent.must('edit_file', { path: 'ru', old_text: '12', new_text: '13' });
  await agent.must('edit_file', { path: 'pl', old_text: 'old', new_text: 'Łódź', encoding: 'cp1250' });
  expect(await load('ru', 'cp1251')).toBe(`${RUSSIAN.replace('12', '13')}pears,3\n`);
  expect(await load('pl', 'cp1250')).toBe(POLISH.replace('old', 'Łódź'));
});

test("an edit does not take a character's second byte for a backslash", async () => {
  const text = `${JAPANESE}表示ソフト C:\\dir\n`;
  await save('jp', text, 'cp932');
  expect((await edit('jp', '\\', '/', { replace_all: true })).text).toContain('`encoding: "cp932"`');
  expect(await edit('jp', '\\', '/', { encoding: 'cp932' })).toMatchObject({ replacements: 1 });
  expect(await load('jp', 'cp932')).toBe(text.replace('\\', '/'));
});

test('a search names the files in which it may have missed something', async () => {
  await agent.must('create_directory', { path: 'mixed' });
  await save('mixed/menu.txt', 'Le café est une boisson très populaire en France.\n', 'cp1252');
  await save('mixed/wide.txt', 'café boisson\n', 'utf-16-le');
  await save('mixed/clean.txt', 'thé\n', 'utf-8');
  await agent.write('mixed/Report.PDF', pdf(['']));
  await agent.write('mixed/data.bin', Buffer.from([1, 0, 0, 255, 3, 9, 9, 9]));
  const search = (pattern: string, more: Fields = {}) =>
    agent.must('search_files', { path: 'mixed', pattern, ...more });
  expect(await search('café')).toMatchObject({
    matches: [],
    notices: [
      expect.stringMatching(/Documents were not searched.*: mixed\/Report\.PDF\.$/),
      expect.stringMatching(/: mixed\/menu\.txt \(perhaps windows-1252\), mixed\/wide\.txt \(perhaps utf-16le\)\. /),
    ],
  });
  expect((await search('boisson')).text).toMatch(/may be missed or garbled: mixed\/menu\.txt/);
  expect((await search('th.')).text).toMatch(/clean\.txt[^]*may be missed.*wide\.txt/);
  expect((await search('th')).text).toMatch(/clean\.txt[^]*may be missed.*wide\.txt/);
  expect((await search('café', { encoding: 'cp1252', glob: 'menu*' })).matches).toHaveLength(1);
  expect((await search('thé', { glob: 'clean*' })).notices ?? []).toEqual([]);
});

test("Python's own error gets the likely encoding, and a script is not run on a guess", async () => {
  await save('jp.csv', JAPANESE, 'cp932');
  await save('wide.csv', JAPANESE, 'utf-16');
  expect((await agent.python("import pandas; pandas.read_csv('jp.csv')")).text).toContain("`encoding='cp932'`");
  expect((await agent.python("open('wide.csv').read()", { mode: 'subprocess' })).text).toContain("`encoding='utf-16'`");
  await save('comment.py', '# яблоки\n1', 'cp1251');
  await save('text.py', '1\n"яблоки"', 'cp1251');
  expect((await agent.call('execute_python', { script_path: 'comment.py' })).result_json).toBe(1);
  expect((await agent.call('execute_python', { script_path: 'text.py' })).error.message).toContain('Line 2');
});
