/** Every error code, with what to do about it and whether the same call may succeed later. */
export const errorCodes = {
  invalid_argument: ['Correct the argument and call again.', false],
  invalid_setting: ['Correct the setting and start again.', false],
  invalid_path: ['Give a path relative to /workspace.', false],
  path_outside_workspace: ['Use a path inside /workspace or a shared folder.', false],
  not_found: ["Call list_directory to see what is there, or request_upload for a file of the user's.", false],
  not_a_directory: ['Call list_directory on the parent to see what is there.', false],
  is_a_directory: ['Name a file, or call list_directory.', false],
  not_a_file: ['Name a regular file.', false],
  already_exists: ['Choose another path, or delete what is there first.', false],
  directory_not_empty: ['Pass `recursive: true` to delete the folder with all that it holds.', false],
  permission_denied: ['Change the mode from code. For a shared file, call import_files.', false],
  read_only: ['Write to /workspace instead: shared folders and the image cannot be changed.', false],
  binary_file: ['Read it with `encoding: "base64"`, or open it from code. If it is text, pass its `encoding`.', false],
  unreadable_text: ['Name its encoding. A script does that in its first line, as `# coding: cp1252`.', false],
  too_large: ['Work on it from code, or in smaller parts.', false],
  no_match: ['Read the file again, and copy `old_text` exactly.', false],
  ambiguous_match: ['Add surrounding lines to `old_text`, or pass `replace_all: true`.', false],
  file_changed: ['Call again, to work on the present content.', true],
  io_error: ['Call again. If it persists, call health_check.', true],
  transfer_aborted: ['Start the transfer again.', true],
  no_outbox: ['Ask the user to start the server with `--outbox DIR`, or to fetch it with `pymcp cp`.', false],
  not_imported: ['Name a path that import_files has given.', false],
  conflict: ["Move your versions aside, call import_files to get the host's, and redo your edits in those.", false],
  notebook_syntax: ['Send plain Python.', false],
  disk_limit: ['Delete files with delete_file, or ask the operator to raise PYMCP_DISK_MB.', false],
  environment_mismatch: ['Leave `environment` out, or use `session: "new"`.', false],
  unknown_environment: ['Call list_environments for the names.', false],
  unknown_session: ['Call list_sessions for the names.', false],
  session_held: ['Use another session, or stop this one with `pymcp sessions stop`.', true],
  session_busy: ['Wait for the running work with get_job, or stop it with cancel_job.', true],
  at_capacity: ['Wait a little and call again, or cancel a job.', true],
  quota_exceeded: ['Delete a session that is no longer needed with delete_session.', false],
  unknown_job: ['Call list_jobs.', false],
  confirmation_unavailable: [
    'Use a client that supports elicitation, or ask the operator to set `approvals.by: console`.',
    false,
  ],
  confirmation_declined: ['Do not call again unless the user asks for it.', false],
  confirmation_unanswered: ['Ask the user to watch for the question, then call again.', true],
  dry_run_unavailable: ['Remove the cause and try again, or run it for real: undo covers files.', false],
  nothing_to_undo: ['No step is needed.', false],
  nothing_to_show: ['Run the code first. To show a file instead, name it.', false],
  preview_unavailable: [
    'Ask the operator to set PYMCP_PREVIEW_URL. Meanwhile, hand results over with export_file.',
    false,
  ],
  unknown_checkpoint: ['Call inspect_session with `include: ["checkpoints"]`.', false],
  variables_unavailable: ['Leave `variables` out, to undo files and packages alone.', false],
  history_damaged: ['Undo cannot bring this content back. The present files are untouched.', false],
  install_failed: ['Read `log` for the cause, and change the names or versions. Nothing was changed.', false],
  package_denied: ["Use another package, or ask the operator to change the policy's `packages`.", false],
  package_in_image: ['Install another version over it, or use another environment.', false],
  not_installed: ['Call inspect_session with `include: ["packages"]`.', false],
  index_unavailable: ['Call again later, or ask the operator to check PYMCP_INDEX_URL.', true],
  python_version_mismatch: ['Change `requires-python`, or pick another of list_environments.', false],
  not_in_image: ['Use another environment: list_environments shows them.', false],
  analysis_failed: ['Analyze a smaller piece of the code.', false],
  engine_unavailable: ['Run `pymcp setup` on the host. `pymcp doctor` shows what is missing.', true],
  image_missing: ['Run `pymcp setup` on the host.', true],
  isolation_unproved: ['Run `pymcp setup` on the host, which installs an engine that passes.', false],
  sandbox_lost: [
    'Check whether the call took effect, then call again. Files are kept, and variables as last saved.',
    true,
  ],
  volume_damaged: ['Ask the operator to look at the volume. Nothing was deleted.', false],
  unknown_format: ['Use the newer release of pymcp that wrote it. Nothing was changed.', false],
  audit_unavailable: ['Ask the operator to make the state folder writable, or to free space there.', true],
  unauthorized: ['Send a valid token as `Authorization: Bearer …`; the command line reads PYMCP_TOKEN.', false],
  issuer_unavailable: ['Try again when the sign-in provider answers.', true],
  damaged_backup: ['Use another copy of the backup. Nothing was changed.', false],
  forbidden: ['Ask the operator.', false],
  rate_limited: ['Wait a moment and call again.', true],
  shutting_down: ['Call again when the server is back.', true],
  internal_error: ["Call again. If it persists, report it with the server's log.", true],
} as const satisfies Record<string, readonly [string, boolean]>;

export type ErrorCode = keyof typeof errorCodes;

export interface ErrorFields {
  code: string;
  message: string;
  next_step: string;
  retryable: boolean;
}

export class PymcpError extends Error {
  readonly code: ErrorCode;
  readonly nextStep: string;

  constructor(code: ErrorCode, message: string, nextStep?: string) {
    super(message);
    this.code = code;
    this.nextStep = nextStep ?? errorCodes[code][0];
  }

  get fields(): ErrorFields {
    return { code: this.code, message: this.message, next_step: this.nextStep, retryable: errorCodes[this.code][1] };
  }
}

export function isErrorCode(code: string): code is ErrorCode {
  return Object.hasOwn(errorCodes, code);
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return error instanceof Error && 'code' in error && codes.includes(String(error.code));
}

/** What `work` returns, or undefined if it throws an error with one of the codes. With no codes, any error counts. */
export function attempt<T>(work: () => T, ...codes: string[]): T | undefined {
  try {
    return work();
  } catch (error) {
    if (codes.length === 0 || hasCode(error, ...codes)) return undefined;
    throw error;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function asPymcpError(error: unknown): PymcpError {
  return error instanceof PymcpError ? error : new PymcpError('internal_error', messageOf(error));
}
