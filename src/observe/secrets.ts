const MASK = '[masked]';
// Masking anything shorter would garble ordinary output.
const MIN_LENGTH = 4;

/** Values that must not appear in a result, a log or the audit trail. */
export class Secrets {
  #values: string[] = [];

  add(value: string | undefined): void {
    if (!value || value.length < MIN_LENGTH) return;
    const forms = [value, encodeURIComponent(value.toWellFormed()), JSON.stringify(value).slice(1, -1)];
    this.#values = [...new Set([...this.#values, ...forms])].sort((a, b) => b.length - a.length);
  }

  /** The password of a URL, or its user where that is all it has. */
  addFromUrl(text: string | undefined): void {
    const url = text && URL.canParse(text) ? new URL(text) : undefined;
    if (url) this.add(unescapePart(url.password || url.username));
  }

  mask(text: string): string {
    return this.#values.reduce((masked, value) => masked.replaceAll(value, MASK), text);
  }

  maskAll<T>(value: T): T {
    if (this.#values.length === 0) return value;
    const walk = (item: unknown, key?: string): unknown => {
      if (typeof item === 'string') return key === 'status' ? item : this.mask(item);
      if (Array.isArray(item)) return item.map((each) => walk(each));
      if (typeof item !== 'object' || item === null) return item;
      return Object.fromEntries(Object.entries(item).map(([name, each]) => [name, walk(each, name)]));
    };
    return walk(value) as T;
  }

  /** For a stream of bytes: holds back only an end that could be the start of a secret. */
  async *maskStream(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    const values = this.#values.map((value) => Buffer.from(value).toString('latin1'));
    if (values.length === 0) return yield* chunks;
    let held = '';
    for await (const chunk of chunks) {
      const text = values.reduce((masked, value) => masked.replaceAll(value, MASK), held + chunk.toString('latin1'));
      let cut = Math.max(0, text.length - Math.max(...values.map((value) => value.length)));
      while (cut < text.length && !values.some((value) => value.startsWith(text.slice(cut)))) cut++;
      held = text.slice(cut);
      if (cut > 0) yield Buffer.from(text.slice(0, cut), 'latin1');
    }
    if (held) yield Buffer.from(held, 'latin1');
  }
}

export function unescapePart(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function withoutCredentials(text: string): string {
  if (!text.includes('@')) return text;
  return text.replace(/(\b[a-z][a-z0-9+]{0,20}:\/\/)[^/@\s]{1,2000}@/gi, '$1');
}
