// @module-tag slow
import { expect, test } from 'vitest';
import { serve } from '../support/installation.ts';

test("IPython's display shows pictures and text", async () => {
  const code =
    "from IPython.display import Markdown, display\nimport PIL.Image\ndisplay(PIL.Image.new('L', (2, 2)), Markdown('# hi'))";
  const result = await (await serve()).python(code);
  expect(result, result.text).toMatchObject({ stdout: '# hi\n', pictures: [expect.anything()] });
});

test('scikit-learn comes from the real index and fits a model', async () => {
  const real = await serve();
  const code =
    'from sklearn.linear_model import LinearRegression\nround(LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_[0])';
  const result = await real.python(code);
  expect(result, result.text).toMatchObject({ result: '2', notices: [expect.stringContaining('scikit-learn')] });
  expect(result.text).not.toContain('numpy');
});

test('a pydantic model is a structured result', async () => {
  const code = `
import datetime, pydantic
class Sale(pydantic.BaseModel):
    day: datetime.date
    units: list[int]
Sale(day='2026-01-02', units=['3'])`;
  expect(await (await serve()).value(code, { dependencies: ['pydantic'], confirm: true })).toEqual({
    day: '2026-01-02',
    units: [3],
  });
});

test('an undo holds when a DuckDB connection is closed afterwards', async () => {
  const own = await serve();
  await own.value("import duckdb; db = duckdb.connect('d.duckdb'); db.execute('create table t as from range(1000)');");
  await own.value("db.execute('delete from t');");
  await own.must('undo', { confirm: true });
  expect(
    await own.value("db.close(); duckdb.connect('d.duckdb').execute('select count(*) from t').fetchone()[0]"),
  ).toBe(1000);
});
