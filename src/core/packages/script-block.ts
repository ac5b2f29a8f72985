import { satisfies, validRange } from '@renovatebot/pep440';
import { parse } from 'smol-toml';
import { z } from 'zod';
import { messageOf, PymcpError } from '../../base/errors.ts';

const blockSchema = z.object({
  dependencies: z.array(z.string()).default([]),
  'requires-python': z.string().optional(),
});

/** The dependencies that a PEP 723 block lists. Refuses one that asks for another Python. */
export function scriptDependencies(toml: string, python: string): string[] {
  let block: z.output<typeof blockSchema>;
  try {
    block = blockSchema.parse(parse(toml));
    if (block['requires-python'] && !validRange(block['requires-python']))
      throw new Error('`requires-python` is not a version range');
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new PymcpError(
      'invalid_argument',
      `The \`# /// script\` block cannot be read: ${why}`,
      'Correct the block, which is TOML.',
    );
  }
  const range = block['requires-python'];
  if (range && !satisfies(python.replace(/\+$/, ''), range, { prereleases: true })) {
    throw new PymcpError(
      'python_version_mismatch',
      `The script requires Python ${range}, and this environment has ${python}. Nothing ran.`,
    );
  }
  return block.dependencies;
}
