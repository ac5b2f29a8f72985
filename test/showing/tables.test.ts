import fc from 'fast-check';
import { expect, test } from 'vitest';
import { csvTable, sorted, type Table, withTables } from '../../src/web/content/tables.ts';

const cell = fc.string({ unit: fc.constantFrom('a', '1', ' ', ',', ';', '"', '\n', 'é', '|'), maxLength: 5 });

test('a CSV file with quotes gives back its cells', () => {
  const rows = fc.array(fc.tuple(cell, cell, cell), { minLength: 2, maxLength: 6 });
  fc.assert(
    fc.property(rows, fc.constantFrom(',', ';', '\t'), (all, separator) => {
      const text = all.map((row) => row.map((each) => `"${each.replaceAll('"', '""')}"`).join(separator)).join('\r\n');
      const table = csvTable(text, false);
      expect([table?.head, ...(table?.rows ?? [])]).toEqual(all);
    }),
    { seed: 34 },
  );
});

test('a row that is cut is never shown as if it were whole', () => {
  expect(csvTable('a,b\n1,22\n3,4', true)).toMatchObject({ rows: [['1', '22']], isWhole: false });
  const text = 'before\n||n|\n|-|-|\n|0|1.5|\n|1|63\n[… 90 characters cut …]\n54|\n|9|2|\n[10 rows x 1 columns]\nafter';
  expect(withTables(text)).toMatchObject([
    'before\n',
    { rows: [['0', '1.5'], undefined, ['9', '2']], isWhole: false },
    'after',
  ]);
});

test.each([
  [
    ['10', 'nan', '-2.5', '1e-3', '-inf'],
    ['-inf', '-2.5', '1e-3', '10', 'nan'],
  ],
  [
    ['1,5', '1,25', '', '-3'],
    ['-3', '1,25', '1,5', ''],
  ],
  [
    ['9007199254740993', '9007199254740992'],
    ['9007199254740992', '9007199254740993'],
  ],
  [
    ['p10', 'p9'],
    ['p9', 'p10'],
  ],
])('a column sorts by its values (%#)', (given, expected) => {
  const table: Table = { head: [''], rows: given.map((value) => [value]), note: '', isWhole: true };
  expect(sorted(table, 0, 1).flat()).toEqual(expected);
});
