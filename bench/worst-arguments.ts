import type { Fields } from '../test/support/agent.ts';

export interface WorstCase {
  tool: string;
  shape: string;
  args: () => Fields;
  /** Python that makes the file `f` first. */
  file?: string;
}

const MB = 1 << 20;
const many = <T>(length: number, each: (index: number) => T): T[] => Array.from({ length }, (_, index) => each(index));
const named = (count: number, value: unknown) => Object.fromEntries(many(count, (index) => [`n${index}`, value]));
const edit = (shape: string, file: string, args: () => Fields): WorstCase => ({
  tool: 'edit_file',
  shape,
  file,
  args: () => ({ path: 'f', ...args() }),
});
const on = (tool: string, shapes: Record<string, () => Fields>): WorstCase[] =>
  Object.entries(shapes).map(([shape, args]) => ({ tool, shape, args }));

const CODE = {
  'many script blocks': () => ({ code: '# /// script\n'.repeat(320_000) }),
  'wide characters': () => ({ code: `#${'語'.repeat(4 * MB - 1)}` }),
  'credentials without end': () => ({ code: `#${`a://${'b'.repeat(1990)} `.repeat(2000)}@` }),
};
const RUN = {
  'escaped input': () => ({ stdin: '\n"'.repeat(4e6) }),
  'many variables': () => ({ env: named(10_000, '') }),
  'too many variables': () => ({ env: named(80_000, '') }),
  'large variables': () => ({ env: named(160, 'x'.repeat(100_000)) }),
};
const REQUIREMENTS = (count: number) => many(count, () => `a${'[a'.repeat(10)}${'a.'.repeat(19_900)}/`);

/** Beside these, every tool gets each of its strings and lists at their largest: see stalls.ts. */
export const worstCases: WorstCase[] = [
  edit('a mistyped text', "b'1,Oslo,3.5,2026-01-01\\n' * 330_000", () => ({ old_text: '1,Olso,3.5' })),
  edit('a miss among short lines', "b'ab\\n' * 2_790_000", () => ({ old_text: '\n'.repeat(7 * MB) })),
  edit('four million matches', "b'1,' * (4 << 20)", () => ({ old_text: '1', new_text: '22', replace_all: true })),
  edit('every line end', "b'\\r\\n' * (4 << 20)", () => ({ old_text: '\n', new_text: 'x\n', replace_all: true })),
  edit('an ambiguous match', "b'\\n' * 8_000_000 + b'a' * 99", () => ({ old_text: 'a', new_text: '' })),
  edit('a near match everywhere', "b'a' * (8 << 20)", () => ({ old_text: `${'a'.repeat(4 * MB)}b${'a'.repeat(999)}` })),
  edit('all of windows-1252', "b'\\x80' * (8 << 20)", () => ({
    old_text: '€'.repeat(3 * MB),
    new_text: 'œ'.repeat(3 * MB),
    replace_all: true,
  })),
  edit('all of UTF-16', "('a\\n' * 2_000_000).encode('utf-16')", () => ({
    old_text: 'a\n'.repeat(2e6),
    new_text: 'b\n'.repeat(3 * MB),
  })),
  ...on('write_file', {
    'wide characters': () => ({ path: 'f', content: '語'.repeat(5 * MB) }),
    'spaced base64': () => ({ path: 'f', content: 'a '.repeat(4 * MB), encoding: 'base64' }),
    'windows-1252': () => ({ path: 'f', content: '€'.repeat(5 * MB), encoding: 'windows-1252' }),
  }),
  ...on('analyze_code', CODE),
  ...on('execute_python', {
    ...CODE,
    ...RUN,
    'many globals': () => ({ code: '1', globals: named(10_000, 0) }),
    'many numbers': () => ({ code: '1', globals: { a: many(499_000, (index) => index / 7) } }),
    'many records': () => ({ code: '1', globals: { a: many(45_000, (index) => ({ [index * 9973]: 0 })) } }),
    'globals as text': () => ({ code: '1', globals: `{"a": [${'[],'.repeat(1e6)}0]}` }),
    'long arguments': () => ({ code: '1', args: many(1000, () => 'x'.repeat(16_000)) }),
    'long dependencies': () => ({ code: '1', dependencies: REQUIREMENTS(200) }),
    'escape codes as output': () => ({
      code: "import sys\nfor out in (sys.stdout, sys.stderr): out.write('\\x1b]' + '\\x1b[1;\\r' * 200_000)",
    }),
  }),
  ...on('execute_shell', RUN),
  ...on('install_packages', { 'long requirements': () => ({ packages: REQUIREMENTS(410) }) }),
  {
    tool: 'install_packages',
    shape: 'a file of blank lines',
    file: "b'\\r\\n' * (2 << 20)",
    args: () => ({ requirements_path: 'f' }),
  },
  {
    tool: 'install_packages',
    shape: 'a file of one line',
    file: "b'a \\\\\\n' * (1 << 20)",
    args: () => ({ requirements_path: 'f' }),
  },
  {
    tool: 'install_packages',
    shape: 'a file of options',
    file: "b'--pre\\n' * 690_000",
    args: () => ({ requirements_path: 'f' }),
  },
  {
    tool: 'read_file',
    shape: 'control characters',
    file: "b'\\xef\\xbb\\xbf' + b'\\x01' * 400_000",
    args: () => ({ path: 'f', max_bytes: 400_000 }),
  },
];
