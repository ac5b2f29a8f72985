import { PymcpError } from '../base/errors.ts';
import { type ProgramOptions, runProgram } from './program.ts';

export function main(code: string | undefined, args: string[], options: ProgramOptions): Promise<number | undefined> {
  const source = async (): Promise<{ code: string }> => {
    if (code === undefined)
      throw new PymcpError('invalid_argument', 'No code was given.', "Run `pymcp exec 'print(1)'`.");
    return { code };
  };
  return runProgram(source, args, options);
}
