import { posix } from 'node:path';
import sniffEncoding from 'html-encoding-sniffer';
import { Parser } from 'htmlparser2';
import { lookup } from 'mime-types';
import { decodeText, encodingNamed } from '../../base/encodings.ts';
import { hasCode, PymcpError } from '../../base/errors.ts';
import { formatBytes, listed, MB } from '../../base/text.ts';
import { timeSlices } from '../../base/time-slices.ts';
import { type GuardedPath, shownPath } from '../../fs-guard/path.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import type { Call } from '../call.ts';

// A page of a sandbox's is shown in a frame that can load nothing. So the files that it refers to are put into it.

export interface Page {
  html: string;
  /** Without scripts: the part of each that would have drawn a plotly figure. */
  charts: string[];
}

/** A piece of the page's text, and how to get what takes its place. */
type Edit = [start: number, end: number, replacement: () => Promise<string>];

const [MAX_BYTES, READ_BYTES, PARSED_AT_ONCE] = [32 * MB, 4 * MB, 1 << 16];
const [MAX_FILES, MAX_EDITS, MAX_IMPORTS] = [500, 100_000, 3];
const SOURCES: Record<string, string> = {
  img: 'src',
  source: 'src',
  video: 'src',
  audio: 'src',
  script: 'src',
  link: 'href',
};
const CSS_REFERENCE = /url\(\s{0,9}(["']?)([^"'()\n]{1,1000})\1\s{0,9}\)|(?<=@import )(["'])([^"'\n]{1,1000})\3/gi;
const CHART = /Plotly\.newPlot\(\s*"/;

/** Its notices name the files that it lacks. */
export async function readPage(call: Call, path: string, { scripts }: { scripts: boolean }): Promise<Page> {
  const [file, parts, pause] = [call.path(path), new Parts(call), timeSlices()];
  const bytes = await parts.read(file);
  const text = decodeText(bytes, encodingNamed(sniffEncoding(bytes, { defaultEncoding: 'UTF-8' })));
  const [edits, charts]: [Edit[], string[]] = [[], []];
  let opened = 0;
  const parser: Parser = new Parser({
    onopentag(name, attributes) {
      opened = parser.endIndex + 1;
      const source = SOURCES[name];
      const isWanted = name === 'link' ? /stylesheet/i.test(attributes.rel ?? '') : name !== 'script' || scripts;
      const wanted =
        source && isWanted && attributes[source] && !attributes[source].startsWith('data:') ? source : undefined;
      if (wanted || attributes.style?.includes('url('))
        edits.push([parser.startIndex, opened, () => tagOf(name, attributes, wanted, file, parts)]);
    },
    onclosetag(name) {
      if ((name !== 'style' && name !== 'script') || parser.startIndex <= opened) return;
      const content = text.slice(opened, parser.startIndex);
      if (name === 'style') edits.push([opened, parser.startIndex, () => parts.css(content, file)]);
      else if (!scripts) edits.push([opened, parser.startIndex, async () => '']);
      if (name === 'script' && !scripts && CHART.test(content)) charts.push(content.slice(content.search(CHART)));
    },
  });
  for (let at = 0; at < text.length && edits.length < MAX_EDITS; at += PARSED_AT_ONCE) {
    parser.write(text.slice(at, at + PARSED_AT_ONCE));
    await pause();
  }
  let [html, at] = ['', 0];
  for (const [start, end, replacement] of edits) {
    html += text.slice(at, start) + (await replacement());
    at = end;
    await pause();
  }
  if (parts.missing.size > 0) call.notices.push(`It is shown without ${listed([...parts.missing])}.`);
  return { html: html + text.slice(at), charts };
}

async function tagOf(
  name: string,
  given: Record<string, string>,
  source: string | undefined,
  page: GuardedPath,
  parts: Parts,
): Promise<string> {
  // A browser would prefer the first to the file that is put in, and check that against the second.
  const { srcset: _srcset, integrity: _integrity, ...attributes } = given;
  if (source) attributes[source] = await parts.dataUrl(given[source] ?? '', page);
  if (given.style) attributes.style = await parts.css(given.style, page);
  const quoted = (value: string): string => value.replaceAll('&', '&amp;').replaceAll('"', '&quot;');
  return `<${[name, ...Object.entries(attributes).map(([key, value]) => `${key}="${quoted(value)}"`)].join(' ')}>`;
}

/** The files of one page. */
class Parts {
  /** Those on the web, those that are not there, and those for which there is no room. */
  readonly missing = new Set<string>();
  readonly #call: Call;
  readonly #urls = new Map<string, string>();
  #room = MAX_BYTES;

  constructor(call: Call) {
    this.#call = call;
  }

  async read(path: GuardedPath): Promise<Buffer> {
    const [sandbox, pieces] = [await this.#call.sandbox(), [] as Buffer[]];
    for (let offset = 0; ; offset += READ_BYTES) {
      const { body, size } = await sandbox.request('read', { path, offset, length: READ_BYTES });
      if (Math.max(size - offset, body.length) > this.#room)
        throw new PymcpError(
          'too_large',
          `${shownPath(path)} is larger than ${formatBytes(MAX_BYTES)}, so it is not shown.`,
        );
      this.#room -= body.length;
      pieces.push(body);
      if (body.length < READ_BYTES) return Buffer.concat(pieces);
    }
  }

  /** What cannot be put in is left as it is. */
  async dataUrl(reference: string, from: GuardedPath, depth = 0): Promise<string> {
    if (/^(data:|#)/i.test(reference)) return reference;
    const relative = unescapePart(reference.trim().replace(/[?#].*/s, ''));
    const path = posix.resolve(posix.dirname(from), relative);
    const isLocal = !/^([a-z][a-z0-9+.-]*:|\/\/)/i.test(relative);
    const known = this.#urls.get(path);
    // Each use of a file takes room in the page.
    this.#room -= known?.length ?? 0;
    const url =
      known ?? (isLocal && this.#urls.size < MAX_FILES && depth <= MAX_IMPORTS ? await this.#load(path, depth) : '');
    if (url && this.#room >= 0) return url;
    if (this.missing.size < MAX_FILES) this.missing.add(reference);
    return reference;
  }

  async css(text: string, from: GuardedPath, depth = 0): Promise<string> {
    const pause = timeSlices();
    let [done, at] = ['', 0];
    for (const found of text.matchAll(CSS_REFERENCE)) {
      const reference = found[2] ?? found[4] ?? '';
      const url = await this.dataUrl(reference, from, depth);
      done += text.slice(at, found.index) + (url === reference ? found[0] : `url(${url})`);
      at = found.index + found[0].length;
      await pause();
    }
    return done + text.slice(at);
  }

  async #load(wanted: string, depth: number): Promise<string> {
    this.#urls.set(wanted, '');
    try {
      const [path, type] = [this.#call.path(wanted), lookup(wanted) || 'application/octet-stream'];
      const bytes = await this.read(path);
      const content = type === 'text/css' ? Buffer.from(await this.css(decodeText(bytes), path, depth + 1)) : bytes;
      const url = `data:${type};base64,${content.toString('base64')}`;
      this.#urls.set(wanted, url);
      return url;
    } catch (error) {
      if (!(error instanceof PymcpError) || hasCode(error, 'sandbox_lost', 'transfer_aborted')) throw error;
      return '';
    }
  }
}
