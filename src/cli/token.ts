import { ownToken } from '../server/http/token-file.ts';
import { loadSettings } from '../policy/settings.ts';

export async function main(): Promise<undefined> {
  process.stdout.write(`${ownToken(await loadSettings(process.env))}\n`);
}
