// @module-tag kubernetes
// What works in a notebook works here, or the result says what to do instead.
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ MCP_ALLOW_SYSTEM_ACCESS: 'true' });
  await agent.value('import pandas as pd, matplotlib.pyplot as plt');
});

const sizeOf = ({ pictures: [{ data }] }: Fields) => [16, 20].map((at) => Buffer.from(data, 'base64').readUInt32BE(at));

describe('what is shown arrives', () => {
  test('a printed table keeps its columns', async () => {
    const { stdout } = await agent.python("print(pd.DataFrame({f'ordinary_name_{n}': [n] for n in range(8)}).head())");
    expect(stdout.match(/ordinary_name/g)).toHaveLength(8);
  });

  test('a figure has its long labels and its legend', async () => {
    const result = await agent.python(
      "plt.bar(['a very long label ' * 3], [1], label='a legend outside'); plt.xticks(rotation=90); plt.legend(bbox_to_anchor=(1.5, 1));",
    );
    const [width = 0, height = 0] = sizeOf(result);
    expect([width > 700, height > 600]).toEqual([true, true]);
  });

  test.each([
    "plt.style.use('seaborn-v0_8-whitegrid')",
    "plt.rcParams['font.sans-serif'] = ['SimHei']",
    "plt.rc('font', family='Arial')",
  ])('every major script is drawn after %s', async (setting) => {
    const result = await agent.python(
      `${setting}; plt.title('销售 売上 판매 продажи مبيعات מכירות बिक्री বিক্রয় விற்பனை ขาย'); plt.show(); plt.rcdefaults()`,
    );
    expect([result.stderr, result.pictures.length]).toEqual(['', 1]);
  });

  test('HTML gives its words and a file, by any method of the protocol', async () => {
    const result = await agent.python(`
class Total:
    def _repr_html_(self): return '<style>b {}</style><b>total 42 €</b>'
class Bundle:
    def _repr_mimebundle_(self, include, exclude): return {'text/markdown': '# hi'}, {}
class Broken:
    def _repr_html_(self): 1 / 0
    def __repr__(self): return 'its own text'
display(Total(), Bundle(), Broken()); display({'application/json': {'a': 1}}, raw=True); Total()`);
    expect(result).toMatchObject({
      stdout: 'total 42 €\n# hi\nits own text\n{"a": 1}\n',
      stderr: expect.stringContaining('ZeroDivisionError'),
      result: 'total 42 €',
      outputs: [{ mime_type: 'text/html' }, { mime_type: 'text/html' }],
    });
    expect(await agent.read(result.outputs[0].path)).toMatch(/charset="utf-8"[^]*<b>total 42 €/);
  });

  test('SVG gives a picture and a file, a Styler its table, and a plain table no file', async () => {
    const drawn = await agent.python(`
class Dot:
    def _repr_svg_(self): return '<svg xmlns="http://www.w3.org/2000/svg" width="30" height="20"><circle r="9"/></svg>'
Dot()`);
    expect([sizeOf(drawn), drawn.outputs]).toMatchObject([[30, 20], [{ mime_type: 'image/svg+xml' }]]);
    const styled = await agent.python("pd.DataFrame({'v': [0.5]}).style.format('{:.0%}')");
    expect(styled).toMatchObject({ result: '||v|\n|0|50%|', outputs: [{ mime_type: 'text/html' }] });
    expect(await agent.python("pd.DataFrame({'v': [1]})")).not.toHaveProperty('outputs');
  });

  test('a picture that was saved is pointed to', async () => {
    expect((await agent.python("plt.plot([1]); plt.savefig('a.png'); plt.close()")).text).toMatch(
      /read_file shows.*a\.png/,
    );
  });
});

describe('habits', () => {
  test.each<[string, string, Fields, unknown]>([
    ['an indented block', '\n    a = 1\n    a + 1', {}, 2],
    ['a time zone for one call', "import time; time.strftime('%z')", { env: { TZ: 'Asia/Tokyo' } }, '+0900'],
    ['and none after it', "time.strftime('%z')", {}, '+0000'],
    [
      'a locale',
      "import locale; locale.setlocale(locale.LC_ALL, 'de_DE.UTF-8'); locale.format_string('%.1f', 1234.5, True)",
      { mode: 'subprocess' },
      '1.234,5',
    ],
    ['empty arguments', '1', { script_path: '', environment: '', cwd: '', timeout_secs: '' }, 1],
    ['a helper of pandas', "pd.DataFrame({'a': [1]}).to_markdown().split()[2]", {}, 'a'],
    [
      'a spawned pool',
      "import multiprocessing\nbase = 10\ndef add(n): return base + n\nif __name__ == '__main__':\n  with multiprocessing.get_context('spawn').Pool(1) as pool: added = pool.map(add, [1])\nadded",
      { timeout_secs: 60 },
      [11],
    ],
  ])('%s', async (_, code, more, value) => {
    expect(await agent.value(code, more)).toEqual(value);
  });

  test.each([
    ["open('/mnt/data/report.csv', 'w')", 'Files belong in /workspace'],
    ["import subprocess; subprocess.run(['ffmpeg'])", 'pymcp setup --full'],
    ["import ctypes; ctypes.CDLL('libabsent.so.1')", 'pymcp setup --apt'],
    ["open('cafe\u0301.txt', 'w').close(); open('caf\u00e9.txt')", "'cafe\\u0301.txt'"],
  ])('%s says what to do instead', async (code, hint) => {
    expect((await agent.python(code, { confirm: true })).text).toContain(hint);
  });

  test('a name in the other Unicode form is found by the file tools', async () => {
    await agent.write('re\u0301sume\u0301/cv.txt', 'old');
    await agent.must('edit_file', { path: 'r\u00e9sum\u00e9/cv.txt', old_text: 'old', new_text: 'new' });
    expect(await agent.read('re\u0301sume\u0301/cv.txt')).toBe('new');
  });

  test('the shell takes a long here-document, and pip there names install_packages', async () => {
    const command = `wc -c <<'END'\n${'$é"\n'.repeat(60_000)}END`;
    for (const dry_run of [false, true]) expect((await agent.shell(command, { dry_run })).stdout).toBe('300000\n');
    expect((await agent.shell('pip install x')).text).toContain('Call install_packages');
  });

  test.each([
    ['import shutil, tempfile; tmp = tempfile.mkdtemp(); shutil.rmtree(tmp)', 'ok'],
    ["import os; fd, name = tempfile.mkstemp(); os.remove(name); shutil.rmtree('/tmp/work', ignore_errors=True)", 'ok'],
    ["tmp = tempfile.mkdtemp(); tmp = 'data'; shutil.rmtree(tmp)", 'needs_confirmation'],
    ["shutil.rmtree(tempfile.mkdtemp(dir='.'))", 'needs_confirmation'],
    ["shutil.rmtree(os.path.join(tempfile.mkdtemp(), '../../workspace'))", 'needs_confirmation'],
    ["shutil.rmtree('/tmp/home')", 'needs_confirmation'],
  ])('%s is %s', async (code, status) => {
    expect((await agent.python(`import os, shutil, tempfile; ${code}`)).status).toBe(status);
  });

  test('reset_session can keep the variables', async () => {
    const own = agent.in('anew');
    const pid = await own.value('import os; x = 3; os.getpid()');
    await own.must('reset_session', { keep_variables: true, confirm: true });
    expect(await own.value(`[x, os.getpid() != ${pid}]`)).toEqual([3, true]);
  });
});
