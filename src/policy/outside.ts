import { z } from 'zod';
import { headerName, hostRule, list, text, url, variable, whole } from './fields.ts';

// The systems outside that code may use through the host.

const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const secretSchema = z
  .strictObject({
    from_env: variable.optional().describe("The server's variable that has the value."),
    from_file: text.optional().describe('A file that has it. It is read again when it changes.'),
    variable: variable.optional().describe('Where code finds the placeholder. By default NAME.'),
    hosts: list(
      'The hosts that it may be sent to, written as in `allow_hosts`. Requests to them are allowed if they match the secret.',
      hostRule,
    ).min(1),
    header: z
      .union([headerName, z.array(headerName).min(1)])
      .default('Authorization')
      .describe('The header in which the placeholder is replaced, or a list of such.'),
    methods: list(
      'The HTTP methods that it may be used with, by default all.',
      z.string().regex(/^[A-Za-z]+$/, "give a method's name"),
    ).optional(),
    paths: list(
      'The URL paths that it may be used for, by default all. `*` matches any text.',
      z.string().regex(/^[/*][^?#]*$/, 'begin with / and give no query'),
    ).optional(),
    plain_http: z.boolean().default(false).describe('Whether it may be sent without TLS.'),
    ranges: z
      .boolean()
      .default(false)
      .describe('Whether a request may have a `Range`. Set it only for hosts that never echo the key.'),
    websockets: z
      .boolean()
      .default(false)
      .describe('Whether a request may open a WebSocket. Set it only for hosts that never echo the key.'),
  })
  .refine((secret) => !secret.from_env !== !secret.from_file, 'give one of `from_env` and `from_file`');

export const mcpServerSchema = z
  .strictObject({
    command: z
      .array(scalar)
      .min(1)
      .optional()
      .describe("A stdio server's program and arguments. It starts in the policy's folder."),
    env: z
      .record(variable, scalar)
      .default({})
      .describe(
        "Its environment. Here and in `url` and `headers`, `${NAME}` is replaced by a variable of pymcp's own.",
      ),
    url: text.optional().describe('A Streamable HTTP server, in place of `command`.'),
    headers: z.record(headerName, scalar).default({}).describe('The headers that are sent to it.'),
    masked: list(
      'The names in `env` or `headers` whose values are masked in results. By default pymcp guesses.',
    ).optional(),
    tools: list('The tools that code may call. `*` matches any text.'),
    read_only: list("The tools that need no `confirm`. The server's own hints do not count.").default([]),
    timeout_secs: whole(1, 3600, 'How long one call may take, in seconds.').default(60),
    max_mb: whole(1, 64, 'The largest arguments or result of one call, in MB.').default(16),
    max_calls: whole(1, 1_000_000, 'How many calls one execution may make.').default(1000),
  })
  .refine((server) => !server.command !== !server.url, 'give one of `command` and `url`')
  .refine(
    (server) => !server.url || server.url.includes('${') || url.safeParse(server.url).success,
    '`url` must be an http or https URL',
  );

export type SecretPolicy = z.output<typeof secretSchema>;
export type McpServerPolicy = z.output<typeof mcpServerSchema>;
