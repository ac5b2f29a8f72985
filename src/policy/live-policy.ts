import { attempt, messageOf } from '../base/errors.ts';
import { changesBetween } from './changes.ts';
import { readPolicyText } from './policy-file.ts';
import type { Environment, Flags, ReadPolicy } from './read-policy.ts';
import { loadSettings, type Settings } from './settings.ts';

export interface Reload {
  changed: string[];
  /** The keys that differ from what the server still runs with. */
  needsRestart: string[];
}

export interface PolicyListener {
  /** The settings have been changed by now. */
  onReload(reload: Reload): void;
  onProblem(problem: string): void;
}

/** What takes effect in a running server. */
const LIVE = [
  'preset',
  'confirmation',
  'approvals',
  'image',
  'environments',
  'shares',
  'writable',
  'hide_secrets',
  'limits',
  'secrets',
  'mcp_servers',
  'principals',
  'groups',
] as const;
const LIVE_IN_NETWORK = ['allow_hosts', 'may_request', 'request_secs', 'pass_env'] as const;
const liveKeys = [...LIVE, 'packages.source_builds', ...LIVE_IN_NETWORK.map((key) => `network.${key}`)];

const LOOK_MS = 500;
/** A file counts once it has been the same for so many looks, as it may still be being written. */
const SETTLED = 4;

/**
 * Keeps the settings as the policy file says. It reads the file by its path, again and again: the kernel's watches miss
 * an editor that replaces it, a ConfigMap's swapped link, and Docker Desktop's mounts.
 */
export function followPolicy(settings: Settings, listener: PolicyListener, until: AbortSignal): void {
  const { policy: atStart, flags, file } = settings.source;
  if (!file) return;
  const look = (): string | undefined => attempt(() => readPolicyText(file.path));
  let [seen, looks] = [file.text as string | undefined, 0];

  const reload = async (): Promise<void> => {
    const next = await loadAgain(settings.env, settings.source, flags);
    if (until.aborted || next.source.file?.text !== seen) return;
    const changed = changesBetween(settings.source.policy, next.source.policy).map(({ said }) => said);
    const differing = changesBetween(atStart, next.source.policy).map(({ key }) => key);
    const needsRestart = differing.filter((key) => !liveKeys.some((live) => `${key}.`.startsWith(`${live}.`)));
    for (const key of [...LIVE, 'passedEnv', 'source'] as const) Object.assign(settings, { [key]: next[key] });
    for (const key of LIVE_IN_NETWORK) Object.assign(settings.network, { [key]: next.network[key] });
    settings.packages.source_builds = next.packages.source_builds;
    settings.source.needsRestart = needsRestart;
    listener.onReload({ changed, needsRestart });
  };

  const refuse = (error: unknown): void => {
    if (settings.source.problem !== messageOf(error)) listener.onProblem(messageOf(error));
    settings.source.problem = messageOf(error);
  };

  const timer = setInterval(() => {
    const text = look();
    [seen, looks] = [text, text === seen ? looks + 1 : 1];
    // A file that was refused is tried again, since what it lacked may be another file.
    if (looks % SETTLED === 0 && (text !== settings.source.file?.text || settings.source.problem))
      reload().catch(refuse);
  }, LOOK_MS).unref();
  until.addEventListener('abort', () => clearInterval(timer));
}

/** Throws if the file as it is now must not take the place of the `earlier` policy. */
export async function loadAgain(env: Environment, earlier: ReadPolicy, flags: Flags = {}): Promise<Settings> {
  const next = await loadSettings(env, flags, earlier);
  const [{ file }, before = ''] = [next.source, earlier.file?.text];
  if (!file || file.text === before) return next;
  if (file.isEmpty) throw new Error(`${file.path} is empty. For the default settings, write \`preset: default\`.`);
  // The start of a policy is often a valid one. Some editors never end the last line, which is no sign of a cut.
  const hasLostItsEnd =
    before.endsWith('\n') || (before.startsWith(file.text) && /^.*\S/.test(before.slice(file.text.length)));
  if (hasLostItsEnd && !/[\n\]}"'] *$/.test(file.text))
    throw new Error(`${file.path} breaks off in the middle of a line. If it is whole, end it with a line break.`);
  return next;
}
