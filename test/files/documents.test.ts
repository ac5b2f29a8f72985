// @module-tag kubernetes
// All that a person would see in a document is in its text. ../install/full.test.ts has the binary formats.
import { beforeAll, describe, expect, test } from 'vitest';
import type { Agent, Fields } from '../support/agent.ts';
import * as made from '../support/documents.ts';
import { paragraph, root, run, shape, slide } from '../support/documents.ts';
import { serve } from '../support/installation.ts';

let agent: Agent;
beforeAll(async () => {
  agent = await serve({ PYMCP_POLICY: 'trusted' });
});

async function read(path: string, content: Buffer | string, more: Fields = {}): Promise<Fields> {
  await agent.write(path, content);
  return agent.call('read_file', { path, ...more });
}

/** Each case is a piece of the file, and its lines. They are read as one document. */
const joined = (cases: string[][], which: number) => cases.map((each) => each[which]).join(which ? '\n' : '');

const points = (...values: [number, string][]) =>
  values.map(([at, v]) => `<c:pt idx="${at}"><c:v>${v}</c:v></c:pt>`).join('');
const CHART = root(
  'c:chartSpace',
  `<c:title><a:p><a:r><a:t>Share</a:t></a:r></a:p></c:title><c:ser><c:tx><c:v>Ours</c:v></c:tx>
   <c:cat>${points([0, 'Q1'], [1, 'Q2'], [2, 'Q3'])}</c:cat>
   <c:val><c:numCache><c:formatCode>0%</c:formatCode>${points([0, '0.11'], [2, '0.33'])}</c:numCache></c:val></c:ser>`,
);
const CHART_TEXT = '[chart: Share]\n||Ours|\n|Q1|11%|\n|Q2||\n|Q3|33%|';

describe('Word', () => {
  const cell = (text: string, more = '') => `<w:tc><w:tcPr>${more}</w:tcPr>${paragraph(run(text))}</w:tc>`;
  const field = (data: string) =>
    `<w:r><w:fldChar w:fldCharType="begin"><w:ffData>${data}</w:ffData></w:fldChar></w:r><w:r><w:fldChar w:fldCharType="end"/></w:r>`;
  const item = (list: number, text: string) =>
    paragraph(`<w:pPr><w:numPr><w:numId w:val="${list}"/></w:numPr></w:pPr>`, run(text));
  const box = `<w:txbxContent>${paragraph(run('Boxed'))}</w:txbxContent>`;
  const cases = [
    [paragraph(run('2'), '<w:r><w:noBreakHyphen/></w:r>', run('5 co\u00adop')), '2-5 coop'],
    [
      paragraph(run('10'), run('-', '<w:vertAlign w:val="superscript"/>'), run('6', '<w:rStyle w:val="Up"/>')),
      '10^{-6}',
    ],
    [
      paragraph(
        run('m', '<w:rFonts w:ascii="Symbol"/>'),
        run('g '),
        '<w:r><w:sym w:font="Symbol" w:char="F0B3"/></w:r>',
      ),
      'μg ≥',
    ],
    [
      paragraph(
        '<m:oMath><m:f><m:num><m:r><m:t>1</m:t></m:r></m:num><m:den><m:r><m:t>2</m:t></m:r></m:den></m:f></m:oMath>',
      ),
      '$\\frac{1}{2}$',
    ],
    [
      paragraph(
        '<w:del><w:r><w:delText>100</w:delText></w:r></w:del>',
        `<w:ins>${run('120')}</w:ins>`,
        run('x', '<w:vanish/>'),
      ),
      '[deleted: 100][inserted: 120][hidden: x]',
    ],
    [
      paragraph(run('Fee'), '<w:r><w:footnoteReference w:id="5"/></w:r><w:r><w:commentReference w:id="1"/></w:r>'),
      'Fee[^1] [comment by R: Too high]',
    ],
    [item(1, 'Rent') + item(2, 'Notice'), '7. Rent\n8. Notice'],
    [item(3, 'Parties'), '第十二条 Parties'],
    [paragraph(run('10'), run('3', '<w:position w:val="8"/>')), '10^{3}'],
    [
      `<w:tbl><w:tr>${cell('Item')}${cell('Net')}${cell('Gross')}</w:tr><w:sdt><w:sdtContent><w:tr>${cell('Total', '<w:gridSpan w:val="2"/>')}${cell('120')}</w:tr></w:sdtContent></w:sdt></w:tbl>`,
      '|Item|Net|Gross|\n|Total|←|120|',
    ],
    [
      paragraph(
        `<w:r><mc:AlternateContent><mc:Choice Requires="wps"><w:drawing>${box}</w:drawing></mc:Choice><mc:Fallback><w:pict>${box}</w:pict></mc:Fallback></mc:AlternateContent></w:r>`,
      ),
      'Boxed',
    ],
    [
      paragraph(
        field('<w:checkBox><w:checked/></w:checkBox>'),
        field('<w:ddList><w:result w:val="1"/><w:listEntry w:val="S"/><w:listEntry w:val="L"/></w:ddList>'),
        `<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr><w:sdtContent>${run('Name')}</w:sdtContent></w:sdt>`,
      ),
      '☑L[not filled in: Name]',
    ],
    [
      paragraph('<w:r><w:drawing><wp:docPr descr="A dot"/><a:blip r:embed="a.png"/></w:drawing></w:r>'),
      '[picture 1: A dot]',
    ],
    [paragraph('<w:r><w:drawing><c:chart r:id="chart.xml"/></w:drawing></w:r>'), CHART_TEXT],
  ];
  const margins = '<w:headerReference r:id="top.xml"/><w:headerReference w:type="first" r:id="unused.xml"/>';
  const file = made.word(`${joined(cases, 0)}<w:sectPr>${margins}</w:sectPr>`, {
    'styles:styles.xml': root(
      'w:styles',
      '<w:style w:styleId="Up"><w:rPr><w:vertAlign w:val="superscript"/></w:rPr></w:style>',
    ),
    'footnotes:footnotes.xml': root('w:footnotes', `<w:footnote w:id="5">${paragraph(run('Per day'))}</w:footnote>`),
    'comments:comments.xml': root(
      'w:comments',
      `<w:comment w:id="1" w:author="R">${paragraph(run('Too high'))}</w:comment>`,
    ),
    'numbering:numbering.xml': root(
      'w:numbering',
      `<w:abstractNum w:abstractNumId="0"><w:lvl w:ilvl="0"><w:start w:val="7"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl></w:abstractNum>${[1, 2].map((id) => `<w:num w:numId="${id}"><w:abstractNumId w:val="0"/></w:num>`).join('')}
       <w:abstractNum w:abstractNumId="1"><w:lvl w:ilvl="0"><w:start w:val="12"/><w:numFmt w:val="chineseCounting"/><w:lvlText w:val="第%1条"/></w:lvl></w:abstractNum><w:num w:numId="3"><w:abstractNumId w:val="1"/></w:num>`,
    ),
    'header:top.xml': root('w:hdr', paragraph(run('Invoice 4471'))),
    'header:unused.xml': root('w:hdr', paragraph(run('Not shown'))),
    'image:a.png': made.PIXEL,
    'chart:chart.xml': CHART,
  });

  test('has all of its text once, with its meaning', async () => {
    const { content, encoding } = await read('A.DOCX', file);
    expect(content).toBe(`[header]\nInvoice 4471\n[/header]\n${joined(cases, 1)}\n[^1]: Per day`);
    expect(encoding).toBe('docx');
  });

  test('says so when a list goes on after items in another format', async () => {
    const level = (format: string) =>
      `<w:lvl w:ilvl="0"><w:start w:val="1"/><w:numFmt w:val="${format}"/><w:lvlText w:val="%1."/></w:lvl>`;
    const list = (id: number, more = '') => `<w:num w:numId="${id}"><w:abstractNumId w:val="0"/>${more}</w:num>`;
    const lettered = list(2, `<w:lvlOverride w:ilvl="0">${level('upperLetter')}</w:lvlOverride>`);
    const lists = `<w:abstractNum w:abstractNumId="0">${level('decimal')}</w:abstractNum>${list(1)}${lettered}`;
    const mixed = made.word(item(1, 'a') + item(2, 'b') + item(1, 'c'), {
      'numbering:numbering.xml': root('w:numbering', lists),
    });
    expect((await read('mixed.docx', mixed)).text).toContain('later automatic numbers may be wrong');
  });

  test('says how to see a picture, and shows it', async () => {
    expect((await read('a.docx', file)).text).toContain('pass its number as `picture`');
    expect((await read('a.docx', file, { picture: 1 })).pictures).toMatchObject([
      { data: made.PIXEL.toString('base64') },
    ]);
    expect((await read('a.docx', file, { picture: 2 })).error.message).toContain('it has 1');
  });
});

test('slides come in their order, with notes, comments, charts and what is hidden', async () => {
  const text = (words: string, more = '') => `<a:r><a:rPr ${more}/><a:t>${words}</a:t></a:r>`;
  const file = made.presentation(['2.xml', '1.xml', '3.xml'], {
    '1.xml': slide('<p:graphicFrame><c:chart r:id="chart.xml"/></p:graphicFrame>', 'show="0"'),
    '2.xml': slide(
      `${shape(text('m') + text('2', 'baseline="30000"'))}<p:pic><a:blip r:embed="a.png"/></p:pic>${shape(text('Draft'), '<p:ph type="ftr"/>')}`,
    ),
    '3.xml': slide(''),
    '_rels/1.xml.rels': made.links('chart:chart.xml'),
    '_rels/2.xml.rels': made.links('notesSlide:notes.xml', 'image:a.png', 'comments:comments.xml'),
    'notes.xml': slide(shape(text('Unaudited')), '', 'p:notes'),
    'comments.xml': root('p:cmLst', '<p:cm><p:text>Check</p:text></p:cm>'),
    'chart.xml': CHART,
    'a.png': made.PIXEL,
  });
  const second = `--- slide 2 ---\n[hidden slide]\n${CHART_TEXT}`;
  expect(await read('a.pptx', file)).toMatchObject({
    content: `--- slide 1 ---\nm^{2}\n[picture 1]\nDraft\n[comment: Check]\n[speaker notes] Unaudited\n${second}\n--- slide 3 ---`,
    pages: 3,
  });
  expect((await read('a.pptx', file, { page: 2 })).content).toBe(second);
});

describe('Excel', () => {
  const SHEETS = `--- sheet 1 ---
Main
|C|D|E [hidden]|F|
3|4.50% [comment by R: Net]|00501|2024-03-01|[not calculated: =C3+D3]|
4 [hidden]|10^{6}|ID-7a|~~Old~~|0:01:02.35|
900|Wide|←||TRUE|
--- sheet 2 ---
Secret [hidden sheet]
|A|
1|1E+20|`;

  beforeAll(() =>
    agent.value(`
import datetime, openpyxl, re, zipfile
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
book = openpyxl.Workbook(); sheet = book.active; sheet.title = 'Main'
for place, value, code in [('C3', 0.045, '0.00%'), ('D3', 501, '00000'), ('E3', datetime.date(2024, 3, 1), 'mm-dd-yy'), ('XFD3', None, '0')]:
    sheet[place], sheet[place].number_format = value, code
sheet['F3'], sheet['C4'] = '=C3+D3', CellRichText('10', TextBlock(InlineFont(vertAlign='superscript'), '6'))
sheet['C3'].comment = openpyxl.comments.Comment('Net', 'R'); sheet['C900'], sheet['F900'] = 'Wide', True; sheet.merge_cells('C900:D900')
sheet['D4'], sheet['D4'].number_format, sheet['E4'], sheet['E4'].font = '7a', '"ID-"@', 'Old', openpyxl.styles.Font(strike=True)
sheet['F4'], sheet['F4'].number_format = 62.35 / 86400, '[h]:mm:ss.00'
sheet.row_dimensions[4].hidden = sheet.column_dimensions['E'].hidden = True
book.create_sheet('Secret').append([1e20]); book['Secret'].sheet_state = 'hidden'; book.save('a.xlsx')
def rewrite(name, *changes):
    with zipfile.ZipFile('a.xlsx') as old, zipfile.ZipFile(name, 'w', zipfile.ZIP_DEFLATED) as new:
        for part in old.namelist():
            text = old.read(part).decode()
            for pattern, instead in changes: text = re.sub(pattern, instead, text)
            new.writestr(part, text)
rewrite('zero.xlsx', ('<v ?/>|<v></v>', '<v>0</v>'), ('<dimension ref="[^"]*"', '<dimension ref="A1"'))
rewrite('saved.xlsx', ('<v ?/>|<v></v>', '<v>0</v>'), ('fullCalcOnLoad="1"', ''))
rewrite('strict.xlsx', ('schemas.openxmlformats.org/(spreadsheetml|officeDocument)/2006/(main|relationships)', r'purl.oclc.org/ooxml/\\1/\\2'))
rewrite('long.xlsx', ('<row r="900".*?</row>', ''.join(f'<row r="{n}"><c r="C{n}" t="inlineStr"><is><t>{n:0200}</t></is></c></row>' for n in range(5, 60_000))))`),
  );

  test.each(['a', 'zero', 'strict'])('%s.xlsx reads as Excel shows it, without its margins', async (name) => {
    expect(await agent.read(`${name}.xlsx`)).toBe(SHEETS);
  });

  test('a conditional format is named if it changes how numbers are shown', async () => {
    await agent.value(`
from openpyxl.formatting.rule import Rule
from openpyxl.styles.differential import DifferentialStyle
from openpyxl.styles.numbers import NumberFormat
other = openpyxl.Workbook(); other.active.append([1500, 7])
for cells, style in [('A1:A9', {'numFmt': NumberFormat(170, '0.0,"k"')}), ('B1', {'font': openpyxl.styles.Font(bold=True)})]:
    other.active.conditional_formatting.add(cells, Rule('cellIs', operator='greaterThan', formula=['5'], dxf=DifferentialStyle(**style)))
other.save('conditional.xlsx')`);
    expect(await agent.read('conditional.xlsx')).toMatch(
      /1\|1500\|7\|\n\[not applied to A1:A9: the conditional number format 0\.0,"k"]$/,
    );
  });

  test('a zero that was calculated is one', async () => {
    expect(await agent.read('saved.xlsx')).toContain('|2024-03-01|0|');
  });

  test('a long sheet gives its beginning and says so, and the next is still there', async () => {
    expect((await agent.must('read_file', { path: 'long.xlsx' })).text).toMatch(/\n6\|0+6\|[^]*Only its beginning/);
    expect((await agent.must('read_file', { path: 'long.xlsx', page: 2 })).text).not.toContain('Only its beginning');
  });
});

describe('PDF', () => {
  const field = (more: string) => `/Subtype/Widget/FT/Tx/T(sum)/Rect[20 20 180 60]/F 4${more}`;
  const pages = [
    'BT /F 12 Tf 20 150 Td (About 10) Tj /F 8 Tf 4 Ts (6) Tj /F 12 Tf 0 Ts ( cells) Tj ET',
    '20 20 99 99 re f',
  ];
  const file = made.pdf(pages, [field('/V(8150)'), '/Subtype/Text/T(R)/Contents(Too few)/Rect[0 0 9 9]']);

  test('has raised digits, form values and comments, and marks a page without text', async () => {
    const first = 'About 10^{6} cells\n[form field sum: 8150]\n[comment by R: Too few]';
    expect(await read('a.pdf', file)).toMatchObject({
      content: `--- page 1 ---\n${first}\n--- page 2 ---\n[This page has no text: it is a scan or a drawing. Pass \`page: 2\` to see it.]`,
      pages: 2,
      pictures: [],
    });
    expect(await read('a.pdf', file, { page: 1, max_bytes: 20 })).toMatchObject({
      content: '--- page 1 ---\nAbout',
      next_offset: 20,
    });
    expect((await read('a.pdf', file, { page: 3 })).error.message).toContain('has 2');
  });

  test('text that is turned is read in its order', async () => {
    const turned = 'BT /F 12 Tf 0 1 -1 0 50 20 Tm (First line) Tj 0 -20 Td (10) Tj /F 8 Tf 4 Ts (6) Tj ET';
    expect((await read('turned.pdf', made.pdf([turned]))).content).toBe('--- page 1 ---\nFirst line\n10^{6}');
  });

  test("a page's picture has the form's values", async () => {
    const pictureOf = async (value: string) =>
      (await read('form', made.pdf([''], [field(value)]), { page: 1 })).pictures[0].data;
    expect(await pictureOf('/V(8150)')).not.toBe(await pictureOf('/V()'));
  });
});

const RAISED =
  '<style:style style:name="Up" style:family="text"><style:text-properties style:text-position="super 58%"/></style:style>';
const NOTE =
  '<office:annotation><dc:creator>R</dc:creator><dc:date>2024-01-01</dc:date><text:p>Check</text:p></office:annotation>';
const POWER = '<text:p>10<text:span text:style-name="Up">6</text:span></text:p>';

test.each([
  [
    'odt',
    made.openDocument(
      'text',
      `<text:tracked-changes><text:changed-region text:id="a"><text:deletion><text:p>100</text:p></text:deletion></text:changed-region></text:tracked-changes>${POWER}<text:p><text:change text:change-id="a"/>120${NOTE}</text:p><draw:frame><draw:text-box><text:p>On the page</text:p></draw:text-box></draw:frame>`,
      RAISED,
      '<style:master-page><style:footer><text:p>Due</text:p></style:footer></style:master-page>',
    ),
    '10^{6}\n[deleted: 100]120 [comment by R: Check]\nOn the page\n[footer]\nDue\n[/footer]',
  ],
  [
    'ods',
    made.openDocument(
      'spreadsheet',
      `<table:table table:name="Empty"/><table:table table:name="Main"><table:table-row table:number-rows-repeated="500"><table:table-cell/></table:table-row><table:table-row table:visibility="collapse"><table:table-cell/><table:table-cell>${NOTE}${POWER}</table:table-cell><table:table-cell table:formula="of:=1+1"/></table:table-row></table:table>`,
      RAISED,
    ),
    '--- sheet 1 ---\nEmpty\n--- sheet 2 ---\nMain\n|B|C|\n501 [hidden]|10^{6}<br>[comment by R: Check]|[not calculated: =1+1]|',
  ],
  [
    'odp',
    made.openDocument(
      'presentation',
      `<draw:page/><draw:page><draw:circle>${POWER}</draw:circle>${NOTE}</draw:page>`,
      RAISED,
    ),
    '--- slide 1 ---\n--- slide 2 ---\n10^{6}\n [comment by R: Check]',
  ],
  [
    'rtf',
    String.raw`{\rtf1\ansi{\header\pard Top\par}\pard {\b 10}{\super 6} C:\\bin H\sub 2\nosupersub O {\deleted 100}120\par}`,
    '[header] Top\n10^{6} C:\\bin H_{2}O ~~100~~120',
  ],
  [
    'rtf',
    String.raw`{\rtf1\ansi{\fonttbl{\f0 Times;}{\f1\fcharset2 Symbol;}}{\listtext\pard\plain  Article IV\tab}\pard\ls1 5 {\f1 m}g\par}`,
    'Article IV 5 μg',
  ],
  [
    'epub',
    made.book('<p>10<sup>6</sup> H<span class="low">2</span>O <del>1</del></p><dl><dt>Term</dt><dd>Sense</dd></dl>'),
    '10^{6} H_{2}O [deleted: 1]\nTerm\nSense',
  ],
])('an %s file has all of its text', async (kind, file, text) => {
  expect(await read(`a.${kind}`, file)).toMatchObject({ content: text, encoding: kind });
});

describe('a file that cannot be read names the cause', () => {
  const plain = made.word(paragraph(run('Hello')));
  const OLE = Buffer.concat([Buffer.from('d0cf11e0a1b11ae1', 'hex'), Buffer.from('EncryptedPackage', 'utf16le')]);
  test.each([
    ['cut.pdf', '%PDF-1.7\n', 'is damaged'],
    ['cut.docx', plain.subarray(0, 300), 'cut short'],
    ['empty.xlsx', '', 'it is empty'],
    ['page.xls', '<html><table><tr><td>1', 'It is HTML'],
    ['archive.pptx', made.zip({ 'notes.txt': 'a' }), 'zip archive of other files, such as notes.txt'],
    ['locked.xlsx', OLE, 'is encrypted'],
    ['deep.docx', made.word(`${'<w:sdt>'.repeat(20_000)}${'</w:sdt>'.repeat(20_000)}`), 'nested over 256 deep'],
    ['huge.docx', made.word(' '.repeat(70 << 20)), 'unpacks to over 64 MB'],
  ])('%s', async (name, content, cause) => {
    expect((await read(name, content)).error.message).toContain(cause);
  });

  test('but another kind of document is read as what it is', async () => {
    expect(await read('named.doc', plain)).toMatchObject({
      content: 'Hello',
      text: expect.stringContaining('is a docx file'),
    });
  });
});
