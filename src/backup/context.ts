import type { Readable } from 'node:stream';
import type { Core } from '../core/core.ts';

/** What backing up and restoring need from the command that runs them. */
export interface BackupContext {
  core: Core;
  /** The server that has the session's lease, or else any that runs. */
  serverOf: (owner: string, session: string) => Promise<{ open(method: string, path: string): Promise<Readable> }>;
  /** Shows how many bytes are done, until the next line is said. */
  progress: (bytes: number, total?: number) => void;
  say: (line: string) => void;
}
