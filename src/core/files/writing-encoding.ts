import { aboutGuess, detectEncoding, type Encoding, encodingNamed, widthOf } from '../../base/encodings.ts';
import { PymcpError } from '../../base/errors.ts';

/**
 * The encoding in which `texts` go into a file that has `content`. A guess never decides which bytes are written, so
 * it serves only for ASCII, which is the same in every encoding that it may stand for.
 */
export function encodingToWrite(content: Buffer, named: string | undefined, texts: string[], path: string): Encoding {
  if (named !== undefined) return encodingNamed(named, content);
  const found = detectEncoding(content);
  if (!found)
    throw new PymcpError(
      'binary_file',
      `${path} is a binary file.`,
      'Change it from code. If it is text, pass `encoding`.',
    );
  if (found.guessed && (!texts.every(isAsciiText) || widthOf(found.name) > 1)) throw needsName(path, found);
  return found;
}

export function isAsciiText(text: string): boolean {
  return Buffer.byteLength(text) === text.length;
}

export function needsName(path: string, guess: Encoding): PymcpError {
  return new PymcpError(
    'invalid_argument',
    `${aboutGuess(path, guess)} A wrong guess would spoil it, so nothing was written.`,
    `If read_file shows it right, call again with \`encoding: "${guess.name}"\`. If not, find its encoding with read_file first.`,
  );
}

export function lacksCharacter(argument: string, name: string): PymcpError {
  return new PymcpError(
    'invalid_argument',
    `\`${argument}\` has a character that ${name} lacks.`,
    'Do without that character, or convert the file to UTF-8 from code, once you are sure of its encoding.',
  );
}
