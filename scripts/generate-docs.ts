// Writes the docs that follow from the definitions. With --check it fails if one is stale.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { z } from 'zod';
import { errorCodes } from '../src/base/errors.ts';
import { packagePath } from '../src/base/package.ts';
import { policySchema } from '../src/policy/schema.ts';
import { otherVariables, policyVariables } from '../src/policy/variables.ts';
import { allTools, type Listing, listingOf } from '../src/tools/catalogue.ts';
import { everyResult } from '../src/tools/fields.ts';
import { showTool } from '../src/tools/show.ts';
import { withSection } from './sections.ts';

interface Schema {
  type?: string;
  enum?: unknown[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  minimum?: number;
  maximum?: number;
  default?: unknown;
  description?: string;
}

const code = (value: unknown): string => `\`${typeof value === 'string' ? value : JSON.stringify(value)}\``;

function table(head: string[], rows: string[][]): string {
  return [head, head.map(() => '---'), ...rows].map((cells) => `| ${cells.join(' | ')} |`).join('\n');
}

function typeOf(schema: Schema): string {
  const { type = 'any', minimum, maximum = Infinity } = schema;
  if (schema.enum) return schema.enum.map(code).join(', ');
  if (schema.items) return `list of ${typeOf(schema.items)}`;
  if (minimum === undefined) return type;
  return `${type}, from ${minimum}${maximum < Number.MAX_SAFE_INTEGER ? ` to ${maximum}` : ''}`;
}

function fieldOf([name, schema]: [string, Schema]): string {
  const inner = Object.keys((schema.items ?? schema).properties ?? {});
  return code(name) + (inner.length > 0 && name !== 'changes' ? ` (${inner.join(', ')})` : '');
}

function toolSection({ name, description, inputSchema, outputSchema }: Listing): string {
  const rows = Object.entries<Schema>(inputSchema.properties).map(([key, schema]) => [
    code(key) + (inputSchema.required?.includes(key) ? ' (required)' : ''),
    typeOf(schema),
    `${schema.description ?? ''}${schema.default === undefined ? '' : ` Default ${code(schema.default)}.`}`,
  ]);
  const fields = Object.entries<Schema>(outputSchema.properties).filter(([key]) => !(key in everyResult));
  const parts = [`### ${name}`, description, rows.length > 0 && table(['Argument', 'Type', 'Meaning'], rows)];
  return [...parts, `Result: ${fields.map(fieldOf).join(', ')}.`].filter(Boolean).join('\n\n');
}

function settingRows({ properties = {} }: Schema, prefix = ''): string[][] {
  return Object.entries(properties).flatMap(([name, schema]) => {
    const key = prefix + name;
    if (schema.properties && !prefix) return settingRows(schema, `${key}.`);
    const variable = Object.entries(policyVariables).find(([, [target]]) => target === key)?.[0];
    const fallback = schema.default === undefined ? '' : code(schema.default);
    const own = [
      code(key),
      variable ? code(variable) : '',
      fallback,
      schema.description ?? (prefix ? 'As above, for this principal.' : ''),
    ];
    return ['principals', 'secrets', 'mcp_servers'].includes(key)
      ? [own, ...settingRows(schema.additionalProperties as Schema, `${key}.NAME.`)]
      : [own];
  });
}

const policy = z.toJSONSchema(policySchema, { io: 'input' });
const errors = Object.entries(errorCodes).map(([name, [step, retryable]]) => [
  code(name),
  retryable ? 'yes' : '',
  step,
]);
const places = Object.entries(otherVariables).map(([name, meaning]) => [code(name), meaning]);
const pages = {
  'docs/tools.md': withSection(
    'docs/tools.md',
    'generated',
    [
      ...[...allTools, showTool].map(listingOf).map(toolSection),
      '## Error codes',
      table(['Code', 'Retryable', 'Usual next step'], errors),
    ].join('\n\n'),
  ),
  'docs/settings.md': withSection(
    'docs/settings.md',
    'generated',
    [
      table(['Key', 'Variable', 'Default', 'Meaning'], settingRows(policy as Schema)),
      '## Variables with no key',
      table(['Variable', 'Meaning'], places),
    ].join('\n\n'),
  ),
  'policies/policy.schema.json': `${JSON.stringify({ title: 'pymcp policy', ...policy }, null, 2)}\n`,
};

for (const [page, text] of Object.entries(pages)) {
  const path = packagePath(page);
  if (!process.argv.includes('--check')) writeFileSync(path, text);
  else if (!existsSync(path) || readFileSync(path, 'utf8') !== text) {
    console.error(`${page} is stale. Run \`npm run docs\`.`);
    process.exitCode = 1;
  }
}
