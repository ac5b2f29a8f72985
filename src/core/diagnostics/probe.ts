import type { Profile } from '../../policy/profile.ts';
import type { Sandbox } from '../../sandbox/sandbox.ts';
import type { Uses } from '../services.ts';

/** Looks into a fresh sandbox of an environment, which then goes. */
export async function probe<T>(
  { sessions }: Uses<'sessions'>,
  profile: Profile,
  environment: string,
  look: (sandbox: Sandbox) => Promise<T>,
): Promise<T> {
  const session = (await sessions()).ephemeral(profile, environment);
  const release = session.retain();
  try {
    return await look(await session.sandbox());
  } finally {
    release();
  }
}
