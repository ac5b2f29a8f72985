import { writeFileSync } from 'node:fs';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import type { Fields } from './agent.ts';
import type { Installation } from './installation.ts';

/** Gives the audit line with which the running server has answered a change to its policy file. */
export async function reloading(installation: Installation, change: () => unknown): Promise<Fields> {
  const lines = () => installation.audit().filter(({ event }) => event === 'policy');
  const before = lines().length;
  await change();
  await expect.poll(() => lines().length).toBeGreaterThan(before);
  return lines()[before] as Fields;
}

export function savePolicy(installation: Installation, policy: Fields): Promise<Fields> {
  return reloading(installation, () => writeFileSync(installation.env.PYMCP_POLICY as string, stringify(policy)));
}
