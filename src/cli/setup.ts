import { loadSettings } from '../policy/settings.ts';
import { type SetupOptions, setUp } from '../setup/setup.ts';
import { checkIsolation } from './warmup.ts';

export async function main(options: Omit<SetupOptions, 'prove'>): Promise<undefined> {
  await setUp(await loadSettings(process.env), { ...options, checkIsolation });
}
