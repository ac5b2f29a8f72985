// @module-tag kubernetes
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';
import { sizeOf } from '../support/probes.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
});

describe('text', () => {
  test('from Python, a child and C comes in order', async () => {
    const code = "import os, ctypes; print('a'); os.system('echo b'); _ = ctypes.CDLL(None).puts(b'c')";
    expect((await agent.python(code)).stdout).toBe('a\nb\nc\n');
  });

  test('printed between calls comes once, marked as earlier', async () => {
    const code = `
import os, threading, time
def late():
    while not os.path.exists('go'): time.sleep(0.01)
    print('late'); open('printed', 'w').close()
threading.Thread(target=late).start()`;
    expect((await agent.python(code)).stdout).toBe('');
    await agent.write('go', '');
    await expect.poll(async () => (await agent.call('read_file', { path: 'printed' })).status).toBe('ok');
    const next = await agent.python("print('now')");
    expect(next).toMatchObject({ stdout: 'now\n', earlier_output: 'late\n' });
    expect(next.text).toContain('earlier output');
    expect(await agent.python('1')).not.toHaveProperty('earlier_output');
  });

  test('in a flood takes few writes, even where each is slow', async () => {
    const code = `
import io, sys, time
raw, writes = sys.stdout.buffer.raw, 0
class Slow(io.FileIO):
    def write(self, data):
        global writes
        writes += 1; time.sleep(0.001)
        return super().write(data)
raw.__class__ = type('Both', (type(raw), Slow), {})
for n in range(50_000): print(n)
writes`;
    expect(await agent.value(code, { mode: 'subprocess' })).toBeLessThan(40_000);
  });

  test.each(['inline', 'subprocess'])("in a flood keeps its order with a child's, and its end (%s)", async (mode) => {
    const code =
      "import os\nfor n in range(50_000): print(n)\nos.system('echo child')\nfor n in range(50_000): print(-n)";
    const { output_path } = await agent.python(code, { mode });
    const expected = "''.join(f'{n}\\n' for n in [*range(50_000), 'child', *range(0, -50_000, -1)])";
    expect(await agent.value(`open('${output_path}').read() == ${expected}`)).toBe(true);
  });

  test('of a huge value is cut too', async () => {
    const result = await agent.python("'x'*10**7");
    expect(result.result).toMatch(/^'x+\n\[… \d+ characters cut …\]\nx+'$/);
    expect((await agent.must('read_file', { path: result.output_path })).size).toBe(10 ** 7 + 2);
  });

  test('that redraws a line gives the last state, without escape codes', async () => {
    const code = "for n in range(5000): print(f'\\r\\x1b[32m{n}/4999\\x1b[0m', end='', flush=True)";
    const result = await agent.python(code);
    expect(result.stdout).toBe('4999/4999');
    expect(result).not.toHaveProperty('truncated');
  });

  test.each([
    "import os; os.write(1, b'ok\\xfd')",
    "print('😀' * 200_000)",
    "raise ValueError('\\ud800')",
    "'😀' * 200_000",
  ])('is well-formed after %s', async (code) => {
    const result = await agent.python(code);
    expect(result.status).toMatch(/ok|raised/);
    expect(JSON.stringify(result)).not.toMatch(code.includes('😀') ? /\\ud[89a-f]|\ufffd/ : /[^\\]\\ud[89a-f]/);
  });

  test('of a DataFrame is a compact table', async () => {
    const { result } = await agent.python("import pandas as pd; pd.DataFrame({'n': range(1000), 'name': 'a|b'})");
    expect(result).toMatch(
      /^\|\|n\|name\|\n\|-\|-\|-\|\n\|0\|0\|a\\\|b\|\n[^]*\|999\|999\|.*\n\[1000 rows x 2 columns\]$/,
    );
    expect(result.length).toBeLessThan(500);
  });
});

describe('pictures', () => {
  test('two figures give two images, and the next call none', async () => {
    const result = await agent.python(
      'import matplotlib.pyplot as plt\nfor n in (1, 2): plt.figure(); plt.plot([0, n]); plt.show()',
    );
    expect(result.pictures.map((each: Fields) => each.mimeType)).toEqual(['image/png', 'image/png']);
    expect(result).toMatchObject({
      images: [expect.any(String), expect.any(String)],
      changes: { created: [] },
      stderr: '',
    });
    expect((await agent.python('print(0)')).pictures).toEqual([]);
  });

  test('a PIL image, display() and a figure that was never shown all come back', async () => {
    const code =
      "from PIL import Image\ndisplay(Image.new('RGB', (9, 9)), 'text')\nplt.plot([1])\nImage.new('CMYK', (5, 5))";
    const result = await agent.python(code);
    expect(result.stdout).toBe("'text'\n");
    expect(await Promise.all(result.pictures.map((picture: Fields) => sizeOf(agent, picture)))).toEqual([
      [9, 9],
      [5, 5],
      [556, 413],
    ]);
  });

  test('Chinese, Japanese and Korean titles and negative ticks have their glyphs', async () => {
    const code =
      "import warnings\nwith warnings.catch_warnings():\n  warnings.simplefilter('error'); plt.plot([-2, 1]); plt.title('销售 売上げ 매출'); plt.show()";
    expect(await agent.python(code)).toMatchObject({ status: 'ok', stderr: '', pictures: [expect.anything()] });
  });
});
