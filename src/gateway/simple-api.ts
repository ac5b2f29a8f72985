import { Parser } from 'htmlparser2';
import { z } from 'zod';
import { unescapePart } from '../telemetry/secrets.ts';

export interface Digest {
  algorithm: string;
  hex: string;
}

/** A file that an index lists for a project. */
export interface ListedFile {
  filename: string;
  url: string;
  digest?: Digest;
  requiresPython?: string;
  /** The reason, which may be empty, if it is yanked. */
  yanked?: string;
  /** Whether its metadata can be had on its own, with the digest of that if one is given. */
  metadata?: Digest | true;
}

export const ACCEPT = 'application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1';
const ALGORITHMS = ['sha256', 'sha512', 'sha384', 'sha224', 'sha1', 'md5'];
const FILENAME = /^[A-Za-z0-9][\w.+!-]{0,250}\.(whl|tar\.gz|zip|tar\.bz2|tgz)$/;

const hashes = z.record(z.string(), z.string());
const metadata = z.union([z.boolean(), hashes]).nullish();
const jsonPage = z.object({
  files: z.array(
    z.object({
      filename: z.string(),
      url: z.string(),
      hashes: hashes.nullish(),
      'requires-python': z.string().nullish(),
      yanked: z.union([z.boolean(), z.string()]).nullish(),
      'core-metadata': metadata,
      'dist-info-metadata': metadata,
    }),
  ),
});

/** Either form of the simple API. Entries that no installer could use are left out. Throws on malformed JSON. */
export function parsePage(body: string, contentType: string, pageUrl: string): ListedFile[] {
  const files = /json/i.test(contentType) ? fromJson(body, pageUrl) : fromHtml(body, pageUrl);
  return files.filter((file) => FILENAME.test(file.filename) && /^https?:/.test(file.url));
}

function fromJson(body: string, pageUrl: string): ListedFile[] {
  return jsonPage.parse(JSON.parse(body.replace(/^\ufeff/, ''))).files.map((file) => {
    const described = file['core-metadata'] ?? file['dist-info-metadata'];
    const url = link(file.url, pageUrl);
    return {
      filename: file.filename,
      url: url.address,
      digest: strongest(file.hashes ?? {}) ?? url.digest,
      requiresPython: file['requires-python'] ?? undefined,
      yanked: file.yanked === true ? '' : file.yanked || undefined,
      metadata: described ? ((described === true ? undefined : strongest(described)) ?? true) : undefined,
    };
  });
}

function fromHtml(body: string, pageUrl: string): ListedFile[] {
  const files: ListedFile[] = [];
  let base = pageUrl;
  const onopentag = (tag: string, attributes: Record<string, string>): void => {
    if (tag === 'base' && attributes.href) base = link(attributes.href, pageUrl).address || base;
    if (tag !== 'a' || !attributes.href) return;
    const url = link(attributes.href, base);
    const described = attributes['data-core-metadata'] ?? attributes['data-dist-info-metadata'];
    files.push({
      filename: url.filename,
      url: url.address,
      digest: url.digest,
      requiresPython: attributes['data-requires-python'],
      yanked: attributes['data-yanked'],
      metadata: described === undefined || described === 'false' ? undefined : (named(described) ?? true),
    });
  };
  new Parser({ onopentag }).end(body);
  return files;
}

function link(href: string, base: string): { address: string; filename: string; digest?: Digest } {
  if (!URL.canParse(href, base)) return { address: '', filename: '' };
  const url = new URL(href, base);
  const digest = named(url.hash.slice(1));
  url.hash = '';
  return { address: url.href, filename: unescapePart(url.pathname.split('/').at(-1) ?? ''), digest };
}

function named(text: string): Digest | undefined {
  const [algorithm = '', hex = ''] = text.split('=');
  return strongest({ [algorithm]: hex });
}

function strongest(offered: Record<string, string>): Digest | undefined {
  const algorithm = ALGORITHMS.find((name) => /^[0-9a-f]{32,128}$/i.test(offered[name] ?? ''));
  return algorithm ? { algorithm, hex: (offered[algorithm] ?? '').toLowerCase() } : undefined;
}

/** The HTML form, which every installer reads. Links lead back to the mirror, and tell nothing of upstream. */
export function renderPage(files: ListedFile[]): string {
  const escape = (text: string): string => text.replace(/[&<>"]/g, (char) => `&#${char.charCodeAt(0)};`);
  const attribute = (name: string, value: string | undefined): string =>
    value === undefined ? '' : ` ${name}="${escape(value)}"`;
  const spelt = ({ algorithm, hex }: Digest): string => `${algorithm}=${hex}`;
  const links = files.map((file) => {
    const described = file.metadata === true ? 'true' : file.metadata && spelt(file.metadata);
    const attributes = [
      attribute('href', encodeURIComponent(file.filename) + (file.digest ? `#${spelt(file.digest)}` : '')),
      attribute('data-requires-python', file.requiresPython),
      attribute('data-yanked', file.yanked),
      attribute('data-core-metadata', described),
    ];
    return `<a${attributes.join('')}>${file.filename}</a>`;
  });
  return `<!DOCTYPE html>\n<html><body>\n${links.join('\n')}\n</body></html>\n`;
}
