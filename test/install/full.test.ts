import { expect, test } from 'vitest';
import { Installation } from '../support/installation.ts';

test('`setup --full` builds an environment that compiles, draws graphs and makes documents', async () => {
  const installation = new Installation({ PYMCP_POLICY: 'trusted' });
  expect(await installation.pymcp(['setup', '--yes', '--apt', 'a;b'])).toMatchObject({
    stderr: expect.stringContaining('Debian packages'),
  });
  expect(await installation.pymcp(['setup', '--yes', '--full'])).toMatchObject({ code: 0 });
  const agent = await installation.serve();
  expect((await agent.must('list_environments')).environments.map(({ name }: { name: string }) => name)).toEqual([
    'default',
    'full',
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
});
