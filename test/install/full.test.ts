import { expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { Installation } from '../support/installation.ts';

/** Only LibreOffice can make these. */
async function readsBinaryFormats(agent: Agent): Promise<void> {
  await agent.write('w.md', '7. Rent is 10^6^ in all.[^1]\n\n[^1]: Per day.');
  await agent.write('s.md', '# Results\n\nArea in m^2^\n\n::: notes\nUnaudited\n:::');
  await agent.value(
    `import openpyxl
book = openpyxl.Workbook(); sheet = book.active; sheet['B2'], sheet['B2'].number_format = 501, '00000'
sheet.row_dimensions[2].hidden = True; book.save('n.xlsx')
for command in ('pandoc w.md -o w.docx', 'pandoc s.md -o s.pptx', *(f'soffice --headless --convert-to {each}' for each in ('doc w.docx', 'ppt s.pptx', 'xls n.xlsx'))):
    subprocess.run(command.split(), check=True)`,
    { timeout_secs: 300, wait_secs: 300 },
  );
  expect(await agent.read('w.doc')).toMatch(/^7\. Rent is 10\^\{6\} in all\.\[\^1\]\n\[\^1\]: +Per day\.$/);
  expect(await agent.read('s.ppt')).toMatch(/Results\nArea in m\^\{2\}\n[^]*\[speaker notes\] Unaudited/);
  expect(await agent.read('n.xls')).toBe('--- sheet 1 ---\nSheet\n|B|\n2 [hidden]|00501|');
}

test('`setup --full` builds an environment that compiles, draws graphs and makes documents', async () => {
  const installation = new Installation({ PYMCP_POLICY: 'trusted' });
  expect(await installation.pymcp(['setup', '--yes', '--apt', 'a;b'])).toMatchObject({
    stderr: expect.stringContaining('Debian packages'),
  });
  expect(await installation.pymcp(['setup', '--yes', '--full'])).toMatchObject({ code: 0 });
  const agent = await installation.serve();
  expect((await agent.must('list_environments')).environments.slice(0, 2)).toMatchObject([
    { name: 'default' },
    { name: 'full' },
  ]);
  await agent.value('import netifaces; netifaces.interfaces()', { environment: 'full', dependencies: ['netifaces'] });
  const graph = await agent.python("import graphviz; g = graphviz.Digraph(); g.edge('a', 'b'); g");
  expect(graph.pictures, graph.text).toHaveLength(1);
  for (const code of [
    'import plotly.express as px; px.scatter(x=range(2000), y=range(2000)).show()',
    'from bokeh.plotting import figure; p = figure(); p.line([1, 2], [3, 4]); p',
  ])
    expect(await agent.python(code)).toMatchObject({ stderr: '', pictures: [{ mimeType: 'image/png' }] });
  await agent.value("import weasyprint; weasyprint.HTML(string='By Pango').write_pdf('a.pdf')");
  await agent.value(`
import subprocess
open('b.md', 'w').write('By LibreOffice')
for command in ('pandoc b.md -o b.docx', 'soffice --headless --convert-to pdf b.docx', 'ffmpeg -f lavfi -i testsrc=d=1 c.mp4'):
    subprocess.run(command.split(), check=True)`);
  expect([await agent.read('a.pdf'), await agent.read('b.pdf')]).toEqual([
    expect.stringContaining('By Pango'),
    expect.stringContaining('By LibreOffice'),
  ]);
  await readsBinaryFormats(agent);
});
