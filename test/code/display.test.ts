// @module-tag slow
// Real libraries, from the machine's package index.
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { newPage } from '../support/browser.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve();
});

test.each([
  [
    'plotly',
    "import plotly.express as px; px.bar(x=['a', 'b'], y=[1, 2], title='Sales').show()",
    /title: Sales[^]*bar: x \[a, b\]; y \[1, 2\]/,
    0,
  ],
  [
    'Altair',
    "import altair as alt, pandas as pd; alt.Chart(pd.DataFrame({'a': [1]})).mark_bar().encode(x='a')",
    /alt\.Chart/,
    1,
  ],
  [
    'Bokeh',
    "from bokeh.plotting import figure, output_notebook, show\noutput_notebook(); p = figure(title='Sales'); p.line([1], [2]); show(p)",
    /title: Sales, Line/,
    0,
  ],
])('%s gives the model something, and the person a page that needs no network', async (_, code, text, pictures) => {
  const result = await agent.python(code);
  expect(result, result.text).toMatchObject({
    status: 'ok',
    stderr: '',
    outputs: [{ mime_type: 'text/html' }],
    text: expect.stringMatching(text),
  });
  expect([result.pictures.length, result.text.includes('from the web')]).toEqual([pictures, false]);
});

test("folium's page draws its own layers with no network, and is said to load more", async () => {
  const result = await agent.python('import folium; folium.Map([1, 2]).add_child(folium.Marker([1, 2]))');
  expect(result.text).toMatch(/folium map[^]*from the web/);
  const page = await newPage();
  await page.setContent((await agent.must('read_file', { path: result.outputs[0].path, max_bytes: 400_000 })).content);
  expect(await page.locator('.leaflet-marker-icon').isVisible()).toBe(true);
});

test('sympy is its text', async () => {
  expect(await agent.python("import sympy; sympy.expand('(x + 1)**2')")).toMatchObject({ result: 'x**2 + 2*x + 1' });
});

test("IPython's display objects", async () => {
  const result = await agent.python(`
from IPython.display import HTML, JSON, SVG, Latex, display_html
display(HTML('<i>one</i>'), Latex('$x$'), JSON({'a': 1}), SVG('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>'))
display_html('<b>two</b>', raw=True)`);
  expect([result.stdout, result.pictures.length, result.outputs.length]).toEqual(['one\n$x$\n{"a": 1}\ntwo\n', 1, 3]);
});

test.each([
  ['pandas', 'import pandas as pd; pd.Series([1, 2, 4]).plot.kde().has_data()', true],
  ['polars', "import polars as pl; pl.DataFrame({'a': [7]}).write_excel('a.xlsx'); pl.read_excel('a.xlsx')['a'][0]", 7],
  [
    'lightgbm',
    'import lightgbm, numpy as np; lightgbm.train({"verbose": -1}, lightgbm.Dataset(np.eye(2), [0, 1]), 1).num_trees()',
    1,
  ],
])('what %s needs is there the first time, with no question', async (_, code, value) => {
  const result = await agent.python(code);
  expect(result.result_json, result.text).toBe(value);
});

test.each(['import weasyprint', "import graphviz; graphviz.Digraph().pipe('png')"])(
  '%s names the command that supplies it',
  async (code) => {
    expect((await agent.python(code)).text).toContain('pymcp setup --full');
  },
);
