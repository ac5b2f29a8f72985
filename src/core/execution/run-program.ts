import type { Writable } from 'node:stream';
import { randomName } from '../../base/files.ts';
import { ignore } from '../../base/waiting.ts';
import { type GuardedPath, guardPath, isWithin, type Roots } from '../../fs-guard/path.ts';
import type { ArchiveEntry } from '../../fs-guard/repack.ts';
import { upload } from '../../sandbox/transfer.ts';
import type { Call } from '../call.ts';
import { reported } from '../files/transfer.ts';
import type { Outcome } from '../outcome.ts';
import { parseRequirement, type Requirement } from '../packages/requirement.ts';
import { execute, type Execution, type ExecutionFields, type ExecutionServices } from './execute.ts';
import { clearLeftovers, folderOfRun, removeFiles } from './program-files.ts';

/** Stands, in a program's paths, for the folder that gets its uploaded files. */
export const UPLOADS = '/uploads';

export interface ProgramStreams {
  stdin: Writable;
  /** Masked. Absent if the output is captured. */
  output?: Record<'stdout' | 'stderr', AsyncIterable<Buffer>>;
  interrupt: () => void;
}

/** The caller's end of a program. */
export interface Terminal {
  /** Called when the sandbox is there. With `receive`, it resolves once that has been given the program's files. */
  ready(receive?: (entries: () => AsyncIterable<ArchiveEntry>) => Promise<void>): Promise<void>;
  started(streams: ProgramStreams): void;
}

export interface ProgramArguments {
  code?: string;
  script?: string;
  args: string[];
  pythonpath: string[];
  requirements: { text: string; editable: boolean }[];
  constraints: string[];
  upload: boolean;
  timeout_secs: number;
  capture: boolean;
  terminal: Terminal;
}

/** Runs a program as `python` would, with its own files and its streams. */
export async function runProgram(
  call: Call,
  program: ProgramArguments,
  services: ExecutionServices,
): Promise<Outcome<ExecutionFields>> {
  const folder = folderOfRun(randomName(12));
  const execution = executionIn(folder, program, call.caller.profile.roots);
  const sandbox = await call.sandbox();
  const leavesFiles = program.upload && call.opened?.name !== undefined;
  let stdin: Writable | undefined;
  const attach: Execution['attach'] = (sandbox) => {
    const { channel } = sandbox;
    const outputs = program.capture ? undefined : ([channel.openStream(), channel.openStream()] as const);
    const input = channel.openStream();
    const masked = (stream: AsyncIterable<Buffer>): AsyncIterable<Buffer> => services.passedSecrets.maskStream(stream);
    stdin = input;
    return {
      streams: { input: input.id, output: outputs && [outputs[0].id, outputs[1].id] },
      onStart: (run) =>
        program.terminal.started({
          stdin: input,
          output: outputs && { stdout: masked(outputs[0]), stderr: masked(outputs[1]) },
          interrupt: () => void sandbox.request('stop', { run, reason: 'interrupt' }).catch(ignore),
        }),
    };
  };
  const receive = async (entries: () => AsyncIterable<ArchiveEntry>): Promise<void> => {
    await reported(call, services.events, 'in', async () =>
      upload(await call.sandbox(), folder, entries(), 'run', call.caller.signal),
    );
  };
  try {
    if (leavesFiles) await clearLeftovers(sandbox);
    await program.terminal.ready(program.upload ? receive : undefined);
    return await execute(call, { ...execution, attach }, services);
  } finally {
    stdin?.destroy();
    const live = call.opened?.live;
    if (live && leavesFiles) await removeFiles(live, folder);
    if (call.checkpoint && call.opened?.name !== undefined)
      void call.opened.inbox.add({ notes: ['The user ran a program of their own in this session.'] });
  }
}

function executionIn(folder: GuardedPath, program: ProgramArguments, roots: Roots): Execution {
  const { code, script, args, pythonpath, timeout_secs } = program;
  const placed = (path: string): GuardedPath =>
    guardPath(isWithin(path, UPLOADS) ? folder + path.slice(UPLOADS.length) : path, roots);
  const requirements = program.requirements.map(({ text, editable }): Requirement => {
    const requirement = parseRequirement(text, editable);
    return requirement.kind === 'path' ? { ...requirement, path: placed(requirement.path) } : requirement;
  });
  const constraints = program.constraints.filter((text) => parseRequirement(text).kind !== 'path');
  return {
    request: {
      kind: 'subprocess',
      code,
      script_path: script === undefined ? undefined : placed(script),
      args,
      path: pythonpath.map(placed),
    },
    dependencies: requirements.length > 0 ? { requirements, constraints, notices: [] } : undefined,
    timeoutSecs: timeout_secs,
    waitSecs: Infinity,
  };
}
