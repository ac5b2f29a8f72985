import { z } from 'zod';
import type { GuardedPath } from '../fs-guard/path.ts';

// The host trusts nothing from the guest: every string and list has a bound.
const text = (max: number) => z.string().max(max);
const list = <T extends z.ZodType>(item: T, max: number) => z.array(item).max(max);
const size = z.number().min(0).max(Number.MAX_SAFE_INTEGER);
const path = text(40_000);
const notices = list(text(5000), 80);
const kind = z.enum(['file', 'directory', 'link', 'other']);
const counts = z.object({ created: size, modified: size, deleted: size });
export const changes = z.object({
  created: list(path, 100),
  modified: list(path, 100),
  deleted: list(path, 100),
  counts,
});
/** For an approver's dry run. src/guest/supervisor/history/changes.py has the same number. */
const allChanges = z.object({
  created: list(path, 5000),
  modified: list(path, 5000),
  deleted: list(path, 5000),
  counts,
});
const notes = z.object({ notes: notices, uploads: list(path, 20), uploaded: size });
const distribution = z.object({ name: text(200), version: text(100) });
const distributions = list(distribution, 5000);
const stopped = z.enum(['timeout', 'cancelled', 'memory', 'disk']).optional();
const nothing = z.object({});
const installStep = z.object({
  exit: z.int(),
  stopped,
  disk: text(500).optional(),
  installed: distributions.default([]),
  removed: distributions.default([]),
  /** Those of `removed` that are the image's own, and so only go out of sight. */
  covered: list(text(200), 5000).default([]),
});

/** What the user's own process says of its code. It may be a lie, so a bad one is dropped and nobody is killed. */
const report = z
  .object({
    result: text(8000).optional(),
    cut: z.boolean().optional(),
    edited: list(text(400), 10).optional(),
    waiting_tasks: z.number().optional(),
    json: z.unknown().optional(),
    exception: z
      .object({ type: text(500), message: text(4000), traceback: text(10_000), module: text(400).optional() })
      .optional(),
    /** In base64: bytes that the code could not decode. */
    undecodable: text(30_000).optional(),
    exit_code: z.int().optional(),
    peak_bytes: size.optional(),
  })
  .catch({});

const passedOver = z.object({ count: size, paths: list(path, 20) });

const held = z.object({
  findings: list(
    z.object({
      line: z.int(),
      effect: z.enum(['deletes', 'starts', 'unknown']),
      call: text(200),
      routine: z.boolean().optional(),
    }),
    20,
  ).default([]),
  imports: list(text(200), 1000).default([]),
  helpers: list(text(200), 100).default([]),
  script_block: text(40_000).optional(),
  digest: text(64).optional(),
});

const ran = z.object({
  report,
  ms: size,
  peak_bytes: size,
  exit: z.int().optional(),
  stopped,
  disk: text(500).optional(),
  checkpoint: size.optional(),
  state_lost: z.boolean().optional(),
  crowded: z.boolean().optional(),
  lingering: z.boolean().optional(),
  changes: allChanges.optional(),
  diffs: list(z.object({ path, diff: text(200_000) }), 1000).optional(),
  room: z.object({ scratch: size, memory: size }).optional(),
  images: list(z.object({ path: text(600), data: text(1_000_000) }), 100).optional(),
  outputs: list(z.object({ path: text(200), mime_type: text(200), online: z.boolean() }), 100).optional(),
  output_path: text(200).optional(),
  earlier: text(5000).optional(),
  earlier_exit: z.int().optional(),
  notices: notices.optional(),
});

const variableNames = z.object({ kept: list(text(200), 5000), lost: list(text(200), 5000) });
const undone = z.object({
  digest: text(64),
  checkpoint: size,
  label: text(1000),
  changes,
  packages: list(z.tuple([text(200), text(100).nullable(), text(100).nullable()]), 5000),
  notices,
});

export const replies = {
  hello: z.object({
    isolation: z.object({ gvisor: z.boolean(), seccomp: z.boolean(), devices: list(text(50), 50), kernel: text(100) }),
    python: text(50),
    abi: text(20),
    machine: text(20),
    claim: z
      .object({
        owner: text(100),
        name: text(100),
        environment: text(100),
        created: size,
        last_used: size,
        retention_days: z.number().positive().max(1e6).optional(),
      })
      .nullable(),
    empty: z.boolean(),
    index_url: text(2000).nullish(),
    saves_variables: z.boolean().default(false),
    inbox: notes.optional(),
  }),
  bytecode: nothing,
  ping: nothing,
  unreviewed: z.object({ files: size, count: size }),
  claim: nothing,
  touch: nothing,
  work_ahead: nothing,
  give_way: nothing,
  grant: nothing,
  allow: nothing,
  reached: nothing,
  /** With `load_first`, nothing ran, as the saved variables are not loaded yet. */
  run: z.object({ held: held.optional(), ran: ran.optional(), load_first: z.boolean().optional() }),
  stop: nothing,
  reset: nothing,
  variables: z
    .object({
      variables: list(z.object({ name: text(200), type: text(200), summary: text(400) }), 200).optional(),
      count: size.optional(),
      cwd: path.optional(),
    })
    .catch({}),
  usage: z.object({
    memory_bytes: size,
    disk_bytes: size,
    history_bytes: size,
    host_free_bytes: size,
    processes: size,
  }),
  analyze: z.object({
    compiles: z.boolean(),
    count: size,
    unavailable: list(text(20), 4),
    findings: list(
      z.object({
        check: text(20),
        rule: text(50),
        line: z.int(),
        column: z.int(),
        severity: text(20),
        message: text(600),
      }),
      200,
    ),
    complexity: z
      .object({
        maintainability_index: z.number(),
        functions: list(z.object({ name: text(400), line: z.int(), cyclomatic: z.int(), rank: text(1) }), 200),
      })
      .optional(),
  }),
  /** Its text is the body. */
  /** With a `cause`, it could not be read. */
  document: z.object({
    kind: text(10).default(''),
    pages: size.default(0),
    cut: z.boolean().default(false),
    picture: text(1_000_000).default(''),
    notices: list(text(2000), 20).default([]),
    cause: z.enum(['encrypted', 'damaged', 'text', 'other', 'too_large', 'no_picture']).optional(),
    detail: text(600).default(''),
  }),
  picture: z.object({ data: text(1_000_000) }),
  read: z.object({ size, version: text(100) }),
  list_folder: z.object({
    entries: list(z.object({ path, type: kind, size, modified: z.number(), count: size.optional() }), 1000),
    next: text(80_000).optional(),
  }),
  scan: z.object({
    type: kind,
    count: size,
    bytes: size,
    entries: list(z.object({ path, type: kind, size }), 100),
    unkept: list(path, 100),
    as_deleted: allChanges,
    digest: text(64),
  }),
  write: z.object({ exists: z.boolean(), size, notices }),
  make_folder: z.object({ notices }),
  delete: z.object({ changes, notices }),
  pack: z.object({ skipped: list(path, 100) }),
  unpack: z.object({ files: size, bytes: size, notices }),
  /** `ref` is the call under which the record has it: the first of the files that came together. */
  add: z.object({ path, replaced: z.boolean(), ref: text(100) }),
  connect: z.object({ listening: z.boolean() }),
  export_notebook: z.object({ path, notices }),
  search: z.object({
    matches: list(
      z.object({ path, line: size.optional(), text: text(2000).optional(), context: z.boolean().optional() }),
      1000,
    ),
    unread: size,
    /** The files that were not searched as read_file shows them: how many, and the first. */
    documents: passedOver,
    others: passedOver,
    next: z.tuple([text(80_000), size]).optional(),
  }),
  /** Paths are relative to the workspace. `root` is that of the import or upload that has `top`. */
  compare: z.object({
    top: path,
    exists: z.boolean(),
    root: path.nullable(),
    origin: z
      .object({ source: path, id: z.string().regex(/^[0-9a-f]{32}$/) })
      .partial()
      .nullable(),
    /** Other imports below `top`, which are left out. */
    inner: list(path, 100),
  }),
  chunk: nothing,
  ask: z.object({ exit: z.int(), said: text(2000) }),
  take_in: z.object({ changes, kept: list(path, 100), notices }),
  checkpoints: z.object({
    checkpoints: list(z.object({ id: size, time: size, label: text(1000), counts }), 200),
    total: size,
  }),
  call_history: z.object({
    checkpoint: size.optional(),
    has_variables: z.boolean(),
    diffs: list(z.object({ path, diff: text(4000) }), 10),
  }),
  /** With `files`, the variables that the call set were left as they are. */
  undone: z.object({ calls: list(z.tuple([text(100), z.enum(['all', 'files'])]), 5000) }),
  /** The stories are the request's body, and the calls the reply's: src/core/timeline/stored.ts. */
  describe_calls: nothing,
  calls: nothing,
  inbox: notes,
  send_volume: nothing,
  receive_volume: nothing,
  undo: undone,
  rewind: undone.extend({ variables: variableNames }),
  load_variables: z.object({ notices, stopped }),
  save_variables: nothing,
  executions: z.object({
    executions: list(
      z.object({
        time: size,
        kind: text(20),
        code: text(20_000),
        status: text(20),
        checkpoint: size.nullable(),
        undone: z.boolean(),
      }),
      100,
    ),
    total: size,
  }),
  send_copy: nothing,
  receive_copy: z.object({ variables: variableNames, notices }),
  packages: z.object({ packages: list(distribution.extend({ in_image: z.boolean() }), 5000) }),
  plan: installStep,
  stage: installStep,
  commit: z.object({ notices }),
  discard: nothing,
  uninstall: z.object({ removed: distributions, notices }),
};

export const envelope = z.object({
  ok: z.unknown().optional(),
  error: z.object({ code: text(50), message: text(20_000) }).optional(),
});

export type RequestName = keyof typeof replies;
export type ReplyTo<O extends RequestName> = z.output<(typeof replies)[O]>;
export type Hello = ReplyTo<'hello'>;
export type Held = z.output<typeof held>;
export type Ran = z.output<typeof ran>;
export type VariableNames = z.output<typeof variableNames>;
export type Changes = z.output<typeof changes>;
export type Notes = z.output<typeof notes>;
export type Distribution = z.output<typeof distribution>;
export type Claim = Omit<NonNullable<Hello['claim']>, 'last_used'>;
export type StopReason = 'timeout' | 'cancelled';

/** Why the guest is to answer with its review instead of running the code. */
export type HoldReason = 'always' | 'findings' | 'imports' | 'helpers' | 'script_block';

export interface RunRequest {
  kind: 'inline' | 'subprocess' | 'shell';
  label: string;
  hold: HoldReason[];
  code?: string;
  script_path?: GuardedPath;
  /** Of the script as it was reviewed. */
  digest?: string;
  /** The count of tools' writes at which the person was asked. */
  reviewed?: number;
  args?: string[];
  stdin?: string;
  globals?: Record<string, unknown>;
  env?: Record<string, string>;
  cwd?: GuardedPath;
  /** More folders to import from. */
  path?: GuardedPath[];
  dry?: boolean;
  /** A dry run then gives far more of its changes than a model could read. */
  whole?: boolean;
  /** By this, code's calls of other MCP servers are known as this run's. */
  ticket?: string;
  /** The sandbox ends after this run. */
  last?: boolean;
  /** The command line's own. With `output`, the code behaves as under `python`: no value, and tracebacks on stderr. */
  streams?: { input: number; output?: [number, number] };
}

export interface InstallStepRequest {
  label: string;
  token: string;
  requirements: string[];
  paths: { path: GuardedPath; extras: string; editable: boolean }[];
  constraints: string[];
  upgrade: string[];
  exact: boolean;
  build: boolean;
}

interface SearchRequest {
  roots: GuardedPath[];
  pattern?: string;
  glob?: string;
  literal: boolean;
  ignore_case: boolean;
  context: number;
  limit: number;
  after: string;
  after_line: number;
  encoding?: string;
  /** Those of documents' names. */
  endings: string[];
}

type Empty = Record<string, never>;

export interface Requests {
  hello: { config: object; hidden: string[]; inspect_only: boolean };
  bytecode: Empty;
  ping: Empty;
  unreviewed: Empty;
  claim: { claim: Claim };
  touch: Empty;
  work_ahead: Empty;
  give_way: { paused: boolean };
  allow: { hosts: object[] };
  /** `modules` has the source of each that code can then import. */
  grant: { hosts: object[]; env: Record<string, string>; authority: string; modules: Record<string, string> };
  reached: { checkpoint: number; names: string[] };
  run: RunRequest;
  stop: { run: number; reason: StopReason | 'interrupt' };
  reset: { label: string; keep_variables?: boolean };
  variables: Empty;
  usage: Empty;
  analyze: { code?: string; script_path?: GuardedPath; checks: string[] };
  document: { path: GuardedPath; kind: string; page?: number; picture?: number };
  picture: { path: GuardedPath };
  read: { path: GuardedPath; offset: number; length: number };
  list_folder: { path: GuardedPath; recursive: boolean; limit: number; after: string };
  scan: { path: GuardedPath; follow: boolean; whole?: boolean };
  write: { path: GuardedPath; label: string; mode: 'create' | 'replace' | 'append'; version?: string };
  make_folder: { path: GuardedPath; label: string };
  delete: { path: GuardedPath; label: string; recursive: boolean };
  pack: { path: GuardedPath; stream: number };
  unpack: { path: GuardedPath; label: string; stream: number };
  add: { path: GuardedPath; name: string; size: number; replace: boolean; label: string; stream: number };
  connect: { port: number; stream: number };
  /** With `renames`, a path that is taken gets a number. `secrets` has the names of the variables that pymcp sets. */
  export_notebook: { path: GuardedPath; renames: boolean; session: string; secrets: string[]; label: string };
  search: SearchRequest;
  compare: { path: GuardedPath; stream: number };
  chunk: { digest: string };
  ask: { program: 'git' | 'uv'; args: string[]; input: string; path: GuardedPath; stream: number };
  take_in: {
    top: string;
    origin?: { source: string; id: string };
    bytes: number;
    dry: boolean;
    label: string;
    stream: number;
  };
  checkpoints: { limit: number };
  call_history: { ref: string };
  undone: { since: number };
  describe_calls: Empty;
  calls: { limit: number; before?: number; ref?: string };
  inbox: { added?: Partial<Notes>; taken?: Notes };
  send_volume: { stream: number };
  receive_volume: { stream: number; claim: Claim };
  undo: { label: string; checkpoint?: number; offset?: number; preview: boolean };
  rewind: Requests['undo'];
  load_variables: { reviewed?: number };
  save_variables: Empty;
  executions: Empty;
  send_copy: { stream: number };
  receive_copy: { stream: number };
  packages: Empty;
  plan: InstallStepRequest;
  stage: InstallStepRequest;
  commit: { label: string };
  discard: Empty;
  uninstall: { names: string[]; label: string; preview: boolean };
}
