import type { Duplex } from 'node:stream';
import { z } from 'zod';
import { sandboxLimitsSchema } from '../policy/schema.ts';

// A connection carries one request and its answer, each a line of JSON. After the answer to `start`, it carries that
// sandbox's stdin one way, and its stdout and stderr the other way, framed as the engine frames them.

const volume = z.string().regex(/^pymcp-[0-9a-f]{20}$/);
/** It only labels what is made, so that a sweep can tell whose a spare volume is. */
const server = z.string().regex(/^[0-9a-f]{12}$/);
const image = z.string().max(500);
/** What the answer to `start` calls the sandbox. */
const sandbox = z.string().max(100);

export const requestSchema = z.discriminatedUnion('op', [
  z.strictObject({ op: z.literal('describe'), image: image.optional() }),
  z.strictObject({ op: z.literal('list_volumes') }),
  z.strictObject({ op: z.literal('has_volume'), volume }),
  z.strictObject({ op: z.literal('create_volume'), volume, server }),
  z.strictObject({ op: z.literal('remove_volume'), volume }),
  z.strictObject({
    op: z.literal('start'),
    volume,
    server,
    image,
    limits: sandboxLimitsSchema,
    /** Their paths on the host. */
    shares: z.array(z.string()),
    addsAddresses: z.boolean(),
    hides: z.boolean(),
  }),
  z.strictObject({ op: z.literal('remove'), sandbox }),
  z.strictObject({ op: z.literal('ran_out_of_memory'), sandbox, since: z.number().min(1000).max(8e15) }),
]);

export type Request = z.output<typeof requestSchema>;
export type StartRequest = Extract<Request, { op: 'start' }>;

export function writeLine(connection: Duplex, message: object): void {
  connection.write(`${JSON.stringify(message)}\n`);
}

/** What follows the line is left in the connection, for its next reader. */
export function readLine(connection: Duplex, maxBytes: number): Promise<unknown> {
  const chunks: Buffer[] = [];
  return new Promise<string>((resolve, reject) => {
    const take = (chunk: Buffer): void => {
      const end = chunk.indexOf('\n');
      chunks.push(end < 0 ? chunk : chunk.subarray(0, end));
      if ((maxBytes -= chunk.length) >= 0 && end < 0) return;
      connection.off('data', take).pause();
      if (maxBytes < 0) return reject(new Error('the message is too long'));
      connection.unshift(chunk.subarray(end + 1));
      resolve(Buffer.concat(chunks).toString());
    };
    connection.on('data', take).once('close', () => reject(new Error('the connection has closed')));
  }).then(JSON.parse);
}
