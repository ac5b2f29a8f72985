import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';

export interface Finished {
  code: number | null;
  stdout: string;
  bytes: Buffer;
  stderr: string;
}

export async function finished(child: ChildProcessWithoutNullStreams): Promise<Finished> {
  const [bytes, stderr, [code]] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code, bytes, stdout: bytes.toString(), stderr };
}
