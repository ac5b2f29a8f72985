import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Readable, Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { ignore } from '../base/waiting.ts';
import type { Header } from './broker.ts';
import { scrub, scrubbing } from './scrubber.ts';

export const HOP_BY_HOP = /^(connection|keep-alive|proxy-.*|te|trailer|upgrade|host|expect)$/i;
/** Each fails on a stream that is cut short. */
const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};
/** These describe the compressed bytes, which the client does not get. */
const OF_COMPRESSED =
  /^(content-(encoding|length|md5)|(content-|repr-)?digest|accept-ranges|x-goog-(hash|stored-content-.*)|x-amz-checksum-.*|x-checksum-.*|x-ms-(blob-)?content-(md5|crc64))$/i;

export interface AnswerOptions {
  /** What must not reach the client. With any, the answer is decompressed to be searched. */
  forms: Buffer[];
  onData: (chunk: Buffer) => void;
  onEcho: () => void;
  /** The client's connection is cut, so that it does not take a part for the whole. */
  onDamage: () => void;
}

export function passAnswer(answer: IncomingMessage, response: ServerResponse, options: AnswerOptions): void {
  const { forms, onData, onEcho, onDamage } = options;
  const { statusCode = 502, headers: given } = answer;
  const clean = (text: string): string => scrub(Buffer.from(text, 'latin1'), forms).toString('latin1');
  const codings = `${given['content-encoding'] ?? ''},${given['transfer-encoding'] ?? ''}`.toLowerCase();
  const packed = forms.length > 0 ? codings.split(/[\s,]+/).filter((each) => !/^(identity|chunked|)$/.test(each)) : [];
  if (packed.length > 2 || !packed.every((each) => Object.hasOwn(DECODERS, each)))
    throw new Error('its answer is compressed in a way that cannot be searched for the secret');
  if (packed.length > 0 && statusCode === 206)
    throw new Error('its answer is a part of compressed data, which cannot be searched for the secret');
  const passed = pairs(answer.rawHeaders).filter(
    ([name]) => !HOP_BY_HOP.test(name) && !/^transfer-encoding$/i.test(name),
  );
  response.sendDate = false;
  response.writeHead(
    statusCode,
    clean(answer.statusMessage ?? ''),
    (packed.length > 0 ? ofDecompressed(passed) : passed).flat().map(clean),
  );
  // The first event of a stream may be long in coming.
  if (given['content-length'] === undefined) response.flushHeaders();
  const isEmpty = response.req.method === 'HEAD' || [204, 304].includes(statusCode) || given['content-length'] === '0';
  const steps = [
    ...(isEmpty ? [] : packed.reverse().flatMap((each) => DECODERS[each]?.() ?? [])),
    ...(forms.length > 0 ? [scrubbing(forms, onEcho)] : []),
  ];
  // `pipeline` costs too much for a small answer. A response that ends early stops the request by itself.
  for (const stream of [answer, ...steps])
    stream.on('error', () => response.destroyed || (onDamage(), response.destroy()));
  steps
    .reduce<Readable>((source, step) => source.pipe(step), answer)
    .on('data', onData)
    .pipe(response.on('error', ignore));
}

/** A strong ETag stands for exact bytes, and some clients check it as a digest. */
function ofDecompressed(headers: Header[]): Header[] {
  return headers
    .filter(([name]) => !OF_COMPRESSED.test(name))
    .map(([name, value]) => [name, /^etag$/i.test(name) ? value.replace(/^(?!W\/)/, 'W/') : value]);
}

export function pairs(raw: string[]): Header[] {
  return raw.flatMap((name, at): Header[] => (at % 2 === 0 ? [[name, raw[at + 1] ?? '']] : []));
}
