import { PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import { PRINCIPAL } from '../policy/schema.ts';
import { loadSettings } from '../policy/settings.ts';
import { ownToken } from '../server/http/token-file.ts';
import { say } from '../setup/terminal.ts';

export async function main({ new: principal }: { new?: string }): Promise<undefined> {
  if (principal === undefined) return void process.stdout.write(`${ownToken(await loadSettings(process.env))}\n`);
  if (!PRINCIPAL.test(principal))
    throw new PymcpError(
      'invalid_argument',
      'For a principal, use up to 64 letters, digits and `._@-`, starting with a letter or digit.',
    );
  const token = randomName(24);
  say(`the token of ${principal}, which is kept nowhere, is ${token}`);
  // The file that this is appended to may lack its last line end.
  process.stdout.write(`${process.stdout.isTTY ? '' : '\n'}${principal}:sha256:${sha256(token)}\n`);
}
