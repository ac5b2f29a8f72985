import { Transform } from 'node:stream';
import { spellingsOf } from '../telemetry/secrets.ts';

const STAR = 0x2a;
/** So short a beginning of a secret is not held back, or an ordinary message could wait for the next. */
const FREE_BYTES = 3;
const SHORTEST_FORM = 4;

/** As hosts echo a value: plain, escaped, in another letter case, in hex, and anywhere in base64. */
export function formsOf(value: string): Buffer[] {
  const inBase64 = [0, 1, 2].flatMap((shift) => {
    const bytes = Buffer.concat([Buffer.alloc(shift), Buffer.from(value)]);
    // The characters at both ends depend on the neighbouring bytes too.
    const whole = (text: string): string => text.slice(Math.ceil((shift * 4) / 3), Math.floor((bytes.length * 4) / 3));
    return [whole(bytes.toString('base64')), whole(bytes.toString('base64url'))];
  });
  const escaped = [value.replaceAll('/', '\\/'), new URLSearchParams({ v: value }).toString().slice(2)];
  const changed = [value.toLowerCase(), value.toUpperCase(), Buffer.from(value).toString('hex')];
  const forms = [
    ...spellingsOf(value),
    ...escaped,
    ...[...inBase64, ...changed].filter(({ length }) => length >= 2 * SHORTEST_FORM),
  ];
  return [...new Set(forms)].map((form) => Buffer.from(form));
}

/** Overwrites each form with as many stars, so that lengths and frames stay right. */
export function scrub(bytes: Buffer, forms: Buffer[]): Buffer {
  let clean = bytes;
  for (const form of forms)
    for (let at = bytes.indexOf(form); at >= 0; at = bytes.indexOf(form, at + 1)) {
      if (clean === bytes) clean = Buffer.from(bytes);
      clean.fill(STAR, at, at + form.length);
    }
  return clean;
}

/** The same for a stream, wherever its chunks are cut. */
export function scrubbing(forms: Buffer[], onFound?: () => void): Transform {
  // The end that could begin a form, as it came and as it goes out. The first `sent` of its bytes have gone.
  let [raw, clean, sent]: [Buffer, Buffer, number] = [Buffer.alloc(0), Buffer.alloc(0), 0];
  return new Transform({
    transform(chunk: Buffer, _, done) {
      const bytes = raw.length > 0 ? Buffer.concat([raw, chunk]) : chunk;
      const found = scrub(bytes, forms);
      if (found !== bytes) onFound?.();
      const all = clean.includes(STAR) ? withStarsOf(clean, Buffer.from(found)) : found;
      const start = bytes.length - Math.max(0, ...forms.map((form) => beginningAtEnd(bytes, form)));
      const end = Math.max(sent, bytes.length - start > FREE_BYTES ? start : bytes.length);
      const part = all.subarray(sent, end);
      [raw, clean, sent] = [bytes.subarray(start), all.subarray(start), end - start];
      done(null, part.length > 0 ? part : undefined);
    },
    flush: (done) => done(null, clean.subarray(sent)),
  });
}

function withStarsOf(earlier: Buffer, bytes: Buffer): Buffer {
  for (const [at, byte] of earlier.entries()) if (byte === STAR) bytes[at] = STAR;
  return bytes;
}

/** The length of the longest proper beginning of the form that the bytes end in. */
function beginningAtEnd(bytes: Buffer, form: Buffer): number {
  const first = form[0] ?? 0;
  for (
    let at = bytes.indexOf(first, Math.max(0, bytes.length - form.length + 1));
    at >= 0;
    at = bytes.indexOf(first, at + 1)
  )
    if (bytes.compare(form, 0, bytes.length - at, at) === 0) return bytes.length - at;
  return 0;
}
