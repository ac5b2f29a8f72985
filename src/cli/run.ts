import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { decodeSource } from '../base/encodings.ts';
import { PymcpError } from '../base/errors.ts';
import { statOf } from './host-files.ts';
import { type ProgramOptions, runProgram } from './program.ts';

export function main(file: string | undefined, args: string[], options: ProgramOptions): Promise<number | undefined> {
  return runProgram(
    async (bundle) => {
      if (file === undefined)
        throw new PymcpError(
          'invalid_argument',
          'No file was named.',
          'Run `pymcp run FILE`, or `pymcp run -` to read stdin.',
        );
      const piped = file === '-' ? process.stdin : statOf(file).isFIFO() && createReadStream(file);
      return piped ? { code: decodeSource(await buffer(piped)) } : { script: bundle.addScript(file) };
    },
    args,
    options,
  );
}
