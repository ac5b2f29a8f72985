import { randomName } from '../base/files.ts';
import type { Profile } from '../policy/profile.ts';
import type { Peer } from '../telemetry/events.ts';
import type { Approver } from './approval/approver.ts';

/** Who is calling, and what the way they came by can do. */
export interface Caller {
  profile: Profile;
  via: 'stdio' | 'http' | 'cli' | 'link' | 'library' | 'console';
  /** Shared by the caller's calls. It is renamed if another server holds it, unless it is a chat's. `made` is the last that `new` made. */
  defaultSession: { name: string; made?: string; isChat?: boolean };
  /** Aborted when the caller has gone. */
  signal: AbortSignal;
  /** Absent where no person can be asked. */
  approver?: Approver;
  /** For the audit log, on HTTP. */
  peer?: Peer;
  /** Where the caller reaches this server, on HTTP. */
  origin?: string;
  /** A person's own command or request. It is its own confirmation, and needs no notice about tools or variables. */
  direct?: boolean;
  /** The session's notices are meant for a model, and wait for its next call. */
  leavesNotices?: boolean;
  /** At the console, but signed in with a token. */
  byToken?: boolean;
  /** At the console: tells one dialog's previews from another's. */
  dialog?: string;
  wantsProgress?: boolean;
  /** For a direct caller, who waits for the outcome: says that the call waits for the console. */
  onWaiting?: (notice: string) => void;
  /** This is that approver's dry run of a request, and so asks nobody. */
  triedBy?: string;
}

/** The arguments that mean the same for every operation. */
export interface CommonArguments {
  session?: string;
  environment?: string;
  /** Whose session it is, if not the caller's own. */
  owner?: string;
  ephemeral?: boolean;
  confirm?: boolean;
  dry_run?: boolean;
}

/** As `owner`, for a listing. */
export const EVERYONE = '*';

/** What `session: "new"` stands for. */
export function newSessionName(): string {
  return `session-${randomName(5)}`;
}
