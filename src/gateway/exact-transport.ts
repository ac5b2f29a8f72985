// The SDK's transports round large integers. These keep them as marked strings, between the wire and McpConnection.
import type { Writable } from 'node:stream';
import type { jsonSchemaValidator, JsonSchemaType } from '@modelcontextprotocol/client';
import type { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { AjvJsonSchemaValidator } from '@modelcontextprotocol/client/validators/ajv';
import { mapLeaves, markIntegers, unmarked, unmarkIntegers } from '../base/big-integers.ts';

/** Takes a stream's chunks, and nothing at its end. It holds a line until it is whole, or larger than is allowed. */
export function markingLines(maxBytes: number): (chunk?: Uint8Array) => Buffer {
  let [held, isInResult] = ['', false];
  return (chunk) => {
    const text = Buffer.from(chunk ?? []).toString('latin1');
    const end =
      !chunk || held.length > maxBytes ? text.length : Math.max(text.lastIndexOf('\n'), text.lastIndexOf('\r')) + 1;
    if (chunk && end === 0) return ((held += text), Buffer.alloc(0));
    const lines = (held + text.slice(0, end)).split(/(?<=[\r\n])/).map((line) => {
      // A schema's bounds have to stay numbers. A message of several lines continues in indented ones.
      isInResult = line.includes('"structuredContent"') || (isInResult && /^(data: )?\s/.test(line));
      return isInResult ? markIntegers(line) : line;
    });
    held = text.slice(end);
    return Buffer.from(lines.join(''), 'latin1');
  };
}

/** It has no hook for its bytes, and the SDK negotiates rightly only with its own class. So two of its parts are used. */
export function keepIntegers(transport: StdioClientTransport, maxBytes: number, onTooLarge: () => void): void {
  const parts = transport as unknown as {
    _readBuffer: { append(chunk: Buffer): void };
    _process?: { stdin: Writable };
  };
  const [append, send] = [parts._readBuffer.append.bind(parts._readBuffer), transport.send.bind(transport)];
  const mark = markingLines(maxBytes);
  parts._readBuffer.append = (chunk) => {
    try {
      append(mark(chunk));
    } catch (error) {
      // The buffer refuses bytes only when it is full.
      onTooLarge();
      throw error;
    }
  };
  transport.send = (message) => {
    const input = parts._process?.stdin;
    if (!input) return send(message);
    return new Promise((resolve) => input.write(`${unmarkIntegers(JSON.stringify(message))}\n`, () => resolve()));
  };
}

/** Holds a result to its tool's schema, with each marked integer as the number that is nearest. */
export function resultValidator(): jsonSchemaValidator {
  const ajv = new AjvJsonSchemaValidator();
  const nearest = (leaf: unknown): unknown => (unmarked(leaf) === leaf ? leaf : Number(unmarked(leaf)));
  return {
    getValidator<T>(schema: JsonSchemaType) {
      const validate = ajv.getValidator<T>(schema);
      return (result: unknown) => validate(mapLeaves(result, nearest));
    },
  };
}
