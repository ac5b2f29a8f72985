import { Transform } from 'node:stream';
import { unescapePart } from '../telemetry/secrets.ts';

/** A parameter of a request, with the beginning of its value. */
export type Field = [name: string, value: string];
/** Takes a body piece by piece, and nothing at its end. */
type Reader = (text?: string) => Field[];

const KEPT = 200;
/** A body of up to this size is judged whole, before any byte of the request leaves. */
const HELD_BYTES = 64 << 10;

/** The fields of a query or a form. Some frameworks split at `;` too, and PHP drops the spaces before a name. */
export function formFields(text: string): Field[] {
  const fields = [...new URLSearchParams(text.replaceAll(';', '&'))];
  return fields.flatMap(([name, value]): Field[] => (name ? [[name.trimStart(), value]] : []));
}

function formReader(): Reader {
  let rest = '';
  return (text) => {
    const pairs = (rest + (text ?? '')).replace(/(^|[&;])(\+|%20| )+/g, '$1').split(/[&;]/);
    rest = text === undefined ? '' : (pairs.pop() ?? '').slice(0, KEPT);
    return pairs.flatMap((pair) => formFields(pair.slice(0, KEPT)));
  };
}

function multipartReader(): Reader {
  const part =
    /^content-disposition:[^]{0,1000}?\bname\*? *= *["']?(?:[\w-]*'')?([^"';\r\n]{1,200})[^]{0,1000}?\n\r?\n(.{0,200})/gim;
  let rest = '';
  return (text = '') => {
    const window = (rest + text).replace(/[ \t]{2,}/g, ' ');
    rest = window.slice(-3000);
    return [...window.matchAll(part)].map(([, name = '', value = '']) => [unescapePart(name).trimStart(), value]);
  };
}

/** Only the outermost object's fields that have text, which is where frameworks look. */
function jsonReader(): Reader {
  let [depth, inString, escaped, string, key, isValue] = [0, false, false, '', '', false];
  return (text = '') => {
    const fields: Field[] = [];
    for (const char of text) {
      if (inString && (escaped || char !== '"')) {
        escaped = !escaped && char === '\\';
        if (depth === 1 && string.length < KEPT) string += char;
      } else if (inString) {
        const plain = string.replace(/\\u([\da-f]{4})/gi, (_, hex: string) => String.fromCharCode(parseInt(hex, 16)));
        if (depth === 1 && isValue) fields.push([key, plain]);
        [inString, key] = [false, plain];
      } else if (char === '"') [inString, string] = [true, ''];
      else if (char === '{' || char === '[') depth++;
      else if (char === '}' || char === ']') depth--;
      else if (char === ':' || char === ',') isValue = char === ':';
    }
    return fields;
  };
}

/**
 * Passes a body on, and fails as soon as `check` throws for one of its fields, so that the request never ends.
 * Undefined for a type that has no fields. Rack takes a body with no type for a form.
 */
export function checkingFields(contentTypes: string[], check: (field: Field) => void): Transform | undefined {
  const type = contentTypes.join().toLowerCase();
  const readers = [
    ...(type === '' || type.includes('x-www-form-urlencoded') ? [formReader()] : []),
    ...(type.includes('multipart/') ? [multipartReader()] : []),
    ...(type.includes('json') ? [jsonReader()] : []),
  ];
  if (readers.length === 0) return undefined;
  const held: Buffer[] = [];
  let bytes = 0;
  const take = (chunk: Buffer | undefined, done: (error: Error | null, passed?: Buffer) => void): void => {
    try {
      for (const read of readers) for (const field of read(chunk?.toString('latin1'))) check(field);
    } catch (error) {
      return done(error as Error);
    }
    // The last piece is always held, as a field is known only at its end.
    const passed = !chunk || (bytes += chunk.length) > HELD_BYTES ? held.splice(0) : [];
    if (chunk) held.push(chunk);
    done(null, passed.length > 0 ? Buffer.concat(passed) : undefined);
  };
  return new Transform({
    transform: (chunk: Buffer, _, done) => take(chunk, done),
    flush: (done) => take(undefined, done),
  });
}
