import { z } from 'zod';
import { parseExact } from '../base/big-integers.ts';
import { attempt, PymcpError } from '../base/errors.ts';
import { JsonText } from '../base/json.ts';
import { MB, shorten } from '../base/text.ts';

/** Of a list or a record that is an argument, where its schema says no less. */
const MAX_ENTRIES = 10_000;
/** A longer text is not taken for a word, a number, or a list in JSON. */
const [MAX_WORD, MAX_JSON] = [100, 4 * MB];

/** Reads arguments as they were meant, and refuses the rest by name. */
export function readArguments(
  tool: string,
  input: z.ZodObject,
  given: Record<string, unknown>,
): Record<string, unknown> {
  const meant: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(given)) {
    const schema = Object.hasOwn(input.shape, name) ? input.shape[name] : undefined;
    if (!schema) {
      const valid = Object.keys(input.shape).join(', ') || 'none';
      throw new PymcpError(
        'invalid_argument',
        `${tool} has no argument \`${shorten(name, 80)}\`. Its arguments are: ${valid}.`,
      );
    }
    // Some clients send null for each argument that the model left out.
    if (value !== null && value !== undefined && !(value === '' && isLeftOutWhenEmpty(name, schema, given)))
      meant[name] = asMeant(value, schema, name);
  }
  const parsed = input.safeParse(meant, { reportInput: true });
  if (parsed.success) return parsed.data;
  throw new PymcpError(
    'invalid_argument',
    parsed.error.issues
      .slice(0, 5)
      .map((issue) => explain(issue, input))
      .join(' '),
  );
}

/** Others send an empty string. But empty code alone is a program, if a dull one. */
function isLeftOutWhenEmpty(name: string, schema: z.ZodType, given: Record<string, unknown>): boolean {
  return bare(schema) !== schema && (name !== 'code' || Boolean(given.script_path));
}

function bare(schema: z.ZodType): z.ZodType {
  return schema instanceof z.ZodOptional || schema instanceof z.ZodDefault
    ? bare(schema.unwrap() as z.ZodType)
    : schema;
}

function asMeant(value: unknown, wrapped: z.ZodType, name: string): unknown {
  const schema = bare(wrapped);
  if (schema instanceof z.ZodString)
    return typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean' ? String(value) : value;
  if (schema instanceof z.ZodArray) {
    const list = typeof value === 'string' ? asList(value, schema.element instanceof z.ZodEnum) : value;
    if (!Array.isArray(list)) return list;
    requireFew(list.length, name);
    return list.map((item) => asMeant(item, schema.element as z.ZodType, name));
  }
  if (schema instanceof z.ZodRecord) {
    const record = typeof value === 'string' ? asJson(value) : value;
    if (typeof record !== 'object' || record === null || Array.isArray(record)) return record;
    requireFew(Object.keys(record).length, name);
    return Object.fromEntries(
      Object.entries(record).map(([key, item]) => [key, asMeant(item, schema.valueType as z.ZodType, name)]),
    );
  }
  if (typeof value !== 'string' || value.length > MAX_WORD) return value;
  if (schema instanceof z.ZodEnum)
    return schema.options.find((option) => folded(String(option)) === folded(value)) ?? value;
  return schema instanceof z.ZodBoolean || schema instanceof z.ZodNumber ? asJson(value.toLowerCase()) : value;
}

function requireFew(count: number, name: string): void {
  if (count > MAX_ENTRIES)
    throw new PymcpError('invalid_argument', `\`${name}\` has more than ${MAX_ENTRIES.toLocaleString('en')} entries.`);
}

function asList(text: string, ofWords: boolean): unknown {
  if (text.trimStart().startsWith('[')) return asJson(text);
  return ofWords ? text.split(',', MAX_ENTRIES + 1) : [text];
}

function asJson(text: string): unknown {
  if (text.length > MAX_JSON) return text;
  new JsonText().add(Buffer.from(text));
  return attempt(() => parseExact(text)) ?? text;
}

function folded(word: string): string {
  return word.toLowerCase().replace(/[^a-z0-9]/g, '');
}

function explain(issue: z.core.$ZodIssue, input: z.ZodObject): string {
  const name = `\`${shorten(issue.path.join('.'), 80)}\``;
  const schema = bare(input.shape[String(issue.path[0])] ?? z.never());
  if (issue.input === undefined && issue.path.length === 1) return `${name} is required.`;
  if (schema instanceof z.ZodNumber)
    return `${name} must be a ${schema.isInt ? 'whole ' : ''}number from ${schema.minValue} to ${schema.maxValue}.`;
  return `${name}: ${issue.code === 'invalid_key' ? issue.issues[0]?.message : issue.message}.`;
}
