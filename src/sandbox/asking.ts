import type { Readable } from 'node:stream';
import { PymcpError } from '../base/errors.ts';
import { MB } from '../base/text.ts';
import type { Requests } from './messages.ts';
import type { Sandbox } from './sandbox.ts';
import { receiveFrom } from './transfer.ts';

const MAX_BYTES = 128 * MB;

/** What a program of the image prints in a folder. If it fails, `failure` makes the error from its complaint. */
export async function ask(
  sandbox: Sandbox,
  question: Omit<Requests['ask'], 'stream'>,
  failure: (said: string) => PymcpError,
): Promise<Buffer> {
  const gather = async (output: Readable): Promise<Buffer> => {
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of output as AsyncIterable<Buffer>) {
      if ((size += chunk.length) > MAX_BYTES)
        throw new PymcpError('too_large', `${question.program} printed more than ${MAX_BYTES / MB} MB.`);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks);
  };
  const { result, reply } = await receiveFrom(sandbox, 'ask', question, gather);
  if (reply.exit !== 0) throw failure(reply.said.replace(/\s+/g, ' ').trim());
  return result;
}
