import { parse } from 'smol-toml';
import { z } from 'zod';
import { messageOf, PymcpError } from '../../base/errors.ts';

const blockSchema = z.object({
  dependencies: z.array(z.string()).default([]),
  'requires-python': z.string().optional(),
});

/** What a PEP 723 block asks for. */
export function readScriptBlock(toml: string): z.output<typeof blockSchema> {
  try {
    return blockSchema.parse(parse(toml));
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new PymcpError(
      'invalid_argument',
      `The \`# /// script\` block cannot be read: ${why}`,
      'Correct the block, which is TOML.',
    );
  }
}
