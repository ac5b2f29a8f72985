import { z } from 'zod';
import { DEFAULT_RETENTION_DAYS } from '../base/stored.ts';
import { hostRule, list, text, url, variable, whole } from './fields.ts';
import { parseNoProxy } from './no-proxy.ts';
import { mcpServerSchema, secretSchema } from './outside.ts';
import { actsForSchema, approvalsSchema, oidcSchema } from './people.ts';

export const presets = ['default', 'strict', 'trusted'] as const;
export const NAME = /^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$/;
export const PRINCIPAL = /^[A-Za-z0-9][\w.@-]{0,63}$/;
export const NAME_RULE = 'use up to 64 letters, digits, dots, dashes and underscores, starting with a letter or digit';

const name = z.string().regex(NAME, NAME_RULE);
const shares = list('Host folders that code can read, each at /mnt/<its name>.');
const writable = list('Shares to which apply_changes may write. Each is a share too.');
const passEnv = list('Host variables that code may read.', variable);
const confirmation = z
  .enum(['destructive', 'ask', 'files'])
  .describe(
    'Which calls need confirmation: `destructive` as in the preset `default`, `ask` as in `strict`, or `files` as in `trusted`.',
  );
const allowHosts = list('Hosts that code may reach.', hostRule);
const mayRequest = list('Hosts that a person may open for one session, written as in `allow_hosts`.', hostRule);

const limits = {
  memory_mb: [whole(128, 1 << 22, 'Memory for each session, in MB.'), 2048],
  cpus: [z.number().min(0.1).max(1024).describe('CPU cores for each session.'), 2],
  disk_mb: [whole(16, 1 << 24, 'Files and packages of each session, in MB.'), 4096],
  processes: [whole(16, 8192, 'Processes and threads in each session.'), 256],
  open_files: [whole(512, 1 << 20, 'Open files for each process.'), 1024],
  tmp_mb: [whole(8, 1 << 20, 'Size of /tmp, in MB. It counts as memory.'), 512],
  shm_mb: [whole(8, 1 << 20, 'Size of /dev/shm, in MB. It counts as memory.'), 256],
  host_floor_mb: [whole(0, 1 << 30, "The host's free space, in MB, below which sessions may not write."), 512],
} as const;

/** By default as large as `disk_mb`, so that whatever a session can hold is kept. */
const historyLimits = {
  variables_mb: whole(1, 1 << 24, "What is saved of a session's variables, in MB. By default `disk_mb`.").optional(),
  history_mb: whole(1, 1 << 24, 'What undo keeps of earlier states, in MB. By default `disk_mb`.').optional(),
  history_file_mb: whole(1, 1 << 24, 'The largest file that undo keeps, in MB. By default `disk_mb`.').optional(),
};

type LimitName = keyof typeof limits;

function limitFields<T>(
  wrap: (schema: z.ZodNumber, fallback: number) => T,
): Record<LimitName, T> & typeof historyLimits {
  const entries = Object.entries(limits).map(([key, [schema, fallback]]) => [key, wrap(schema, fallback)]);
  return { ...(Object.fromEntries(entries) as Record<LimitName, T>), ...historyLimits };
}

/** Those that the engine enforces. */
export const sandboxLimitsSchema = z.strictObject(limitFields((schema) => schema)).pick({
  memory_mb: true,
  cpus: true,
  disk_mb: true,
  processes: true,
  open_files: true,
  tmp_mb: true,
  shm_mb: true,
});

export function withHistoryLimits(given: Policy['limits']): Limits {
  return {
    ...given,
    variables_mb: given.variables_mb ?? given.disk_mb,
    history_mb: given.history_mb ?? given.disk_mb,
    history_file_mb: given.history_file_mb ?? given.disk_mb,
  };
}

const principalSchema = z.strictObject({
  operator: z.boolean().optional().describe("May list, stop and delete anyone's sessions, and read all metrics."),
  approver: z.boolean().optional().describe("May decide anyone's requests in the console."),
  auditor: z.boolean().optional().describe('May read the whole audit log in the console, with its code and paths.'),
  max_live: whole(
    1,
    100_000,
    'How many running sandboxes it may have. By default half of `sessions.max` on HTTP.',
  ).optional(),
  max_sessions: whole(1, 1_000_000, 'How many stored sessions it may have. By default 200 on HTTP.').optional(),
  limits: z.strictObject(limitFields((schema) => schema.optional())).optional(),
  confirmation: confirmation.optional(),
  allow_hosts: allowHosts.optional(),
  may_request: mayRequest.optional(),
  pass_env: passEnv.optional(),
  secrets: list('The secrets that it may use. By default those that no principal or group lists.').optional(),
  mcp_servers: list('The MCP servers that it may use, with the same default.').optional(),
  shares: shares.optional(),
  writable: writable.optional(),
});

/** A policy file, and the shape into which the environment and the flags are merged. */
export const policySchema = z.strictObject({
  version: z.literal(1).default(1).describe('The format of this file.'),
  preset: z.enum(presets).default('default').describe('The preset whose settings this file overrides.'),
  confirmation: confirmation.optional(),
  system_access: z
    .boolean()
    .default(false)
    .describe('Offer the shell, and paths in the sandbox outside the workspace.'),
  structured_output: z
    .boolean()
    .default(true)
    .describe('False for clients that drop images beside structured content.'),
  wait_secs: z
    .number()
    .min(0)
    .max(3600)
    .default(45)
    .describe(
      "How long a call waits before it answers `running`, unless it says otherwise. Keep it under the client's timeout.",
    ),
  errors_as_results: z
    .boolean()
    .default(false)
    .describe(
      'Answer `raised`, `timeout` and `needs_confirmation` without `isError`, for clients that give up after a few errors.',
    ),
  image: text.default('pymcp-python:latest').describe("The default environment's image."),
  environments: z
    .record(name, z.strictObject({ image: text, description: text.optional() }))
    .default({})
    .describe('More environments by name, each with an `image` that has CPython 3.10 or later, and a `description`.'),
  shares: shares.default([]),
  writable: writable.default([]),
  hide_secrets: z.boolean().default(true).describe('Hide the credentials in shares from code and tools.'),
  outbox: text.optional().describe('The host folder that export_file writes to on stdio.'),
  limits: z.strictObject(limitFields((schema, fallback) => schema.default(fallback))).prefault({}),
  sessions: z
    .strictObject({
      max: whole(
        1,
        100_000,
        "Live sandboxes at most. By default, one for each 512 MB of the host's memory.",
      ).optional(),
      pool_size: whole(0, 1000, 'Sandboxes kept ready. By default 1 on stdio and 4 on HTTP.').optional(),
      preload: list(
        'Modules that a pooled sandbox imports while it waits. A session keeps them if it begins with data work.',
        z.string().regex(/^[\w.]+$/, 'give a module name'),
      ).default(['numpy', 'pandas', 'matplotlib.pyplot']),
      queue: whole(0, 10_000, 'Calls of one principal that may wait for a sandbox.').default(32),
      queue_secs: whole(1, 3600, 'How long such a call waits, in seconds.').default(30),
      idle_secs: whole(1, 2_000_000, 'How long a sandbox may be idle before it is stopped, in seconds.').default(1800),
      keep_variables: z
        .boolean()
        .default(true)
        .describe("Save variables, code and output on the session's volume, so that they outlast its sandbox."),
      retention_days: z
        .number()
        .positive()
        .max(36_500)
        .default(DEFAULT_RETENTION_DAYS)
        .describe(
          'How long a session may be unused before it is deleted, in days. A session keeps the value that it was last used with.',
        ),
    })
    .prefault({}),
  packages: z
    .strictObject({
      index_url: url
        .optional()
        .describe("The package index. By default the host's pip or uv setting, else that of the image's pip."),
      allow: list('If set, the only packages that may be installed. `*` matches any text.').optional(),
      deny: list('Packages that may not be installed, as dependencies either. `*` matches any text.').default([]),
      trusted: list('Packages that need no confirmation, beside those in policies/packages.json.').default([]),
      source_builds: z.boolean().default(true).describe("Whether a package's build code may run."),
      cache_mb: whole(1, 1 << 24, "The size of the host's package cache, in MB.").default(2048),
    })
    .prefault({}),
  network: z
    .strictObject({
      allow_hosts: allowHosts.default([]),
      may_request: mayRequest.default([]),
      request_secs: whole(1, 604_800, 'How long such a host stays open, in seconds.').default(3600),
      ca_file: text.optional().describe('Extra root certificates, as PEM, for the host and for code.'),
      pass_env: passEnv.default([]),
      proxy: url.optional().describe("The company's HTTP proxy, through which connections leave. It may have a login."),
      no_proxy: list(
        'What bypasses the proxy, besides loopback: a host with its subdomains, `host:port`, an address, a range or `*`.',
        z
          .string()
          .refine(
            (entry) => parseNoProxy(entry),
            'give a host, host:port, an address, a range such as 10.0.0.0/8, or *',
          ),
      ).default([]),
      max_secret_paths: whole(
        1,
        10_000_000,
        'Different requests for which a sandbox may use secrets in an hour.',
      ).default(10_000),
      max_connections: whole(1, 100, 'Connections that a session may have open.').default(32),
      max_mb: whole(1, 1 << 24, 'What a sandbox may send and receive in all, in MB.').default(4096),
    })
    .prefault({}),
  secrets: z.record(variable, secretSchema).default({}).describe('Keys that code can use and not read, by name.'),
  mcp_servers: z
    .record(
      z
        .string()
        .regex(/^(?!search$|ToolError$)[A-Za-z][\w-]{0,63}$/, 'use letters, digits, `_` and `-`, and not `search`'),
      mcpServerSchema,
    )
    .default({})
    .describe('Other MCP servers that code can call, by name.'),
  elicitation_secs: whole(1, 3600, 'How long a question to the person waits for its answer, in seconds.').default(50),
  http: z
    .strictObject({
      public_url: url.optional().describe('The address at which clients reach the server through a proxy.'),
      preview_url: url
        .refine(
          (value) => /^https?:\/\/([\w-]+\.)*[a-z][\w-]*(:\d+)?\/?$/i.test(value),
          'give a host name, with no path and no `*`: each preview gets a name below it',
        )
        .optional()
        .describe('Each link of open_preview gets a host name below this one. Without it, HTTP has no such tool.'),
      preview_secs: whole(1, 86_400, 'How long a link of open_preview works, in seconds.').default(3600),
      allowed_hosts: list('Host names to accept, beside loopback and that of `public_url`.').default([]),
      allowed_origins: list('Origins of web pages that may call the server.', url).default([]),
      requests_per_minute: whole(1, 10_000_000, 'Requests of one principal in a minute.').default(6000),
      max_body_mb: whole(1, 256, 'The largest JSON request, in MB.').default(16),
      slow_secs: whole(
        1,
        600,
        'How long a client may take over its headers or fall silent in a body, in seconds.',
      ).default(20),
      drain_secs: whole(0, 3600, 'How long running work may go on after SIGTERM, in seconds.').default(25),
      link_secs: whole(1, 86_400, 'How long a link of export_file or request_upload works, in seconds.').default(600),
    })
    .prefault({}),
  audit: z
    .strictObject({
      code: z
        .enum(['hash', 'approved', 'text'])
        .optional()
        .describe(
          'Which code the audit log keeps: `hash` for none, `approved` for what a person decided on, or `text` for all. By default `approved` with `approvals.by: console`, and otherwise `hash`.',
        ),
      stderr: z.boolean().default(false).describe('Also write each line to stderr, for a collector.'),
      file_mb: z.number().min(0.01).max(10_000).default(32).describe('The size at which a new file is begun, in MB.'),
      files: whole(2, 10_000, 'How many files are kept.').default(16),
    })
    .prefault({}),
  principals: z
    .record(
      z
        .string()
        .regex(/^(\*|[A-Za-z0-9][\w.@-]{0,63}(\/\S{1,98})?|oidc:\S{1,90})$/, "give a principal's name, or * for all"),
      principalSchema.extend({
        acts_for: actsForSchema.optional().describe("For a chat front end's token, which then speaks for its users."),
      }),
    )
    .refine(
      (all) => Object.entries(all).every(([name, own]) => !own.acts_for || PRINCIPAL.test(name)),
      "only a fixed token's principal can have `acts_for`",
    )
    .default({})
    .describe('Settings for each principal, by name. `*` stands for all.'),
  groups: z.record(text, principalSchema).default({}).describe("The same keys, for the members of a token's groups."),
  oidc: oidcSchema.optional(),
  approvals: approvalsSchema
    .refine(
      ({ by, second_person, webhook }) => by === 'console' || !(second_person || webhook),
      '`second_person` and `webhook` need `by: console`',
    )
    .prefault({}),
});

export type Policy = z.output<typeof policySchema>;
export type Limits = Required<Policy['limits']>;
export type SandboxLimits = z.output<typeof sandboxLimitsSchema>;
export type PrincipalPolicy = z.output<typeof principalSchema>;

/** The sections of every principal and group. */
export function grantsOf({ principals, groups }: Pick<Policy, 'principals' | 'groups'>): PrincipalPolicy[] {
  return [...Object.values(principals), ...Object.values(groups)];
}
