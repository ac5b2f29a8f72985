// Small documents, written by hand as their programs would.
import { zipSync } from 'fflate';

const OFFICE = 'http://schemas.openxmlformats.org';
const TYPES = `${OFFICE}/officeDocument/2006/relationships`;
const NAMESPACES = Object.entries({
  w: `${OFFICE}/wordprocessingml/2006/main`,
  p: `${OFFICE}/presentationml/2006/main`,
  a: `${OFFICE}/drawingml/2006/main`,
  c: `${OFFICE}/drawingml/2006/chart`,
  wp: `${OFFICE}/drawingml/2006/wordprocessingDrawing`,
  m: `${OFFICE}/officeDocument/2006/math`,
  mc: `${OFFICE}/markup-compatibility/2006`,
  r: TYPES,
  wps: 'http://schemas.microsoft.com/office/word/2010/wordprocessingShape',
  xlink: 'http://www.w3.org/1999/xlink',
  dc: 'http://purl.org/dc/elements/1.1/',
  ...Object.fromEntries(
    ['office', 'text', 'style', 'table', 'draw:drawing', 'presentation'].map((each) => {
      const [prefix, name = prefix] = each.split(':');
      return [prefix, `urn:oasis:names:tc:opendocument:xmlns:${name}:1.0`];
    }),
  ),
})
  .map(([prefix, name]) => `xmlns:${prefix}="${name}"`)
  .join(' ');

type Parts = Record<string, string | Buffer>;

/** One red pixel. */
export const PIXEL = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC',
  'base64',
);

export const zip = (parts: Parts) =>
  Buffer.from(zipSync(Object.fromEntries(Object.entries(parts).map(([name, each]) => [name, Buffer.from(each)]))));

export const root = (tag: string, inner: string, more = '') => `<${tag} ${NAMESPACES} ${more}>${inner}</${tag}>`;

/** Each is `type:target`, and has its target's name for an id. */
export const links = (...all: string[]) =>
  `<Relationships xmlns="${OFFICE}/package/2006/relationships">${all
    .map((each) => each.split(':'))
    .map(([type, target]) => `<Relationship Id="${target}" Type="${TYPES}/${type}" Target="${target}"/>`)
    .join('')}</Relationships>`;

function office(main: string, type: string, parts: Parts): Buffer {
  const types = `<Types xmlns="${OFFICE}/package/2006/content-types"><Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/><Override PartName="/${main}" ContentType="application/vnd.openxmlformats-officedocument.${type}.main+xml"/></Types>`;
  return zip({ '[Content_Types].xml': types, '_rels/.rels': links(`officeDocument:${main}`), ...parts });
}

export const run = (text: string, properties = '') =>
  `<w:r><w:rPr>${properties}</w:rPr><w:t xml:space="preserve">${text}</w:t></w:r>`;
export const paragraph = (...inner: string[]) => `<w:p>${inner.join('')}</w:p>`;

/** The other parts go by `type:name`. */
export function word(body: string, others: Parts = {}): Buffer {
  return office('word/document.xml', 'wordprocessingml.document', {
    'word/document.xml': root('w:document', `<w:body>${body}</w:body>`),
    'word/_rels/document.xml.rels': links(...Object.keys(others)),
    ...Object.fromEntries(Object.entries(others).map(([key, content]) => [`word/${key.split(':')[1]}`, content])),
  });
}

export const shape = (runs: string, placeholder = '') =>
  `<p:sp><p:nvSpPr><p:nvPr>${placeholder}</p:nvPr></p:nvSpPr><p:txBody><a:p>${runs}</a:p></p:txBody></p:sp>`;
export const slide = (shapes: string, more = '', tag = 'p:sld') =>
  root(tag, `<p:cSld><p:spTree>${shapes}</p:spTree></p:cSld>`, more);

/** `order` has the names of the slides among the parts. */
export function presentation(order: string[], parts: Parts): Buffer {
  const list = order.map((name) => `<p:sldId r:id="${name}"/>`).join('');
  return office('ppt/presentation.xml', 'presentationml.presentation', {
    'ppt/presentation.xml': root('p:presentation', `<p:sldIdLst>${list}</p:sldIdLst>`),
    'ppt/_rels/presentation.xml.rels': links(...order.map((name) => `slide:${name}`)),
    ...Object.fromEntries(Object.entries(parts).map(([name, content]) => [`ppt/${name}`, content])),
  });
}

export function openDocument(kind: string, body: string, styles = '', masters = ''): Buffer {
  const content = `<office:automatic-styles>${styles}</office:automatic-styles><office:body><office:${kind}>${body}</office:${kind}></office:body>`;
  return zip({
    mimetype: `application/vnd.oasis.opendocument.${kind}`,
    'content.xml': root('office:document-content', content),
    'styles.xml': root('office:document-styles', `<office:master-styles>${masters}</office:master-styles>`),
  });
}

export function book(body: string): Buffer {
  return zip({
    mimetype: 'application/epub+zip',
    'META-INF/container.xml': '<container><rootfiles><rootfile full-path="book.opf"/></rootfiles></container>',
    'book.opf':
      '<package><manifest><item id="a" href="a.xhtml"/></manifest><spine><itemref idref="a"/></spine></package>',
    'a.xhtml': `<html xmlns="http://www.w3.org/1999/xhtml"><body>${body}</body></html>`,
    'a.css': '.low { vertical-align: sub }',
  });
}

/** Each page is its content stream. `annotations` are on the first, and those with a value are the form's fields. */
export function pdf(pages: string[], annotations: string[] = []): Buffer {
  const first = 4 + 2 * pages.length;
  const references = annotations.map((_, at) => `${first + at} 0 R`);
  const fields = references.filter((_, at) => annotations[at]?.includes('/V')).join(' ');
  const fonts = '<</Font<</F 3 0 R>>>>';
  const objects = [
    `<</Type/Catalog/Pages 2 0 R/AcroForm<</Fields[${fields}]/DR${fonts}/DA(/F 12 Tf 0 g)/NeedAppearances true>>>>`,
    `<</Type/Pages/Count ${pages.length}/Kids[${pages.map((_, at) => `${4 + 2 * at} 0 R`).join(' ')}]>>`,
    '<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>',
    ...pages.flatMap((content, at) => [
      `<</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]/Resources${fonts}/Contents ${5 + 2 * at} 0 R/Annots[${at ? '' : references.join(' ')}]>>`,
      `<</Length ${content.length}>>stream\n${content}\nendstream`,
    ]),
    ...annotations.map((each) => `<</Type/Annot${each}>>`),
  ];
  const body = objects.map((each, at) => `${at + 1} 0 obj\n${each}\nendobj\n`).join('');
  return Buffer.from(`%PDF-1.7\n${body}trailer<</Root 1 0 R>>\n%%EOF\n`, 'latin1');
}
