import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import { serve } from '../support/installation.ts';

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

  test('of three million lines is cut to head and tail, and the rest can be read', async () => {
    const result = await agent.python('for n in range(3_000_000): print(n)');
    expect(result.stdout).toMatch(/^0\n1\n[^]*\[… \d+ bytes cut …\][^]*\n2999999\n$/);
    expect(result.text.length).toBeLessThan(20_000);
    expect(result).toMatchObject({ truncated: true, changes: { created: [] } });
    const rest = await agent.must('read_file', { path: result.output_path, offset: 6_888_890, max_bytes: 16 });
    expect(rest).toMatchObject({ content: '1000000\n1000001\n', size: 22_888_890 });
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
  const sizeOf = ({ data }: Fields) =>
    agent.value('import base64, io, PIL.Image; PIL.Image.open(io.BytesIO(base64.b64decode(data))).size', {
      globals: { data },
    });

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
    expect(await Promise.all(result.pictures.map(sizeOf))).toEqual([
      [9, 9],
      [5, 5],
      [556, 413],
    ]);
  });

  test('a huge one is scaled to fit, and the original is kept', async () => {
    const code =
      'import numpy as np\nplt.figure(figsize=(20, 12), dpi=200).figimage(np.random.rand(2400, 4000, 3)); plt.show()';
    const { pictures, images } = await agent.python(code);
    expect(pictures[0].data.length).toBeLessThan(300_000);
    expect(Math.max(...(await sizeOf(pictures[0])))).toBeLessThanOrEqual(2000);
    expect(await agent.value(`PIL.Image.open(${JSON.stringify(images[0])}).size`)).toEqual([4040, 2440]);
    expect((await agent.must('read_file', { path: images[0] })).pictures).toHaveLength(1);
  });

  test('Chinese, Japanese and Korean titles and negative ticks have their glyphs', async () => {
    const code =
      "import warnings\nwith warnings.catch_warnings():\n  warnings.simplefilter('error'); plt.plot([-2, 1]); plt.title('销售 売上げ 매출'); plt.show()";
    expect(await agent.python(code)).toMatchObject({ status: 'ok', stderr: '', pictures: [expect.anything()] });
  });
});
