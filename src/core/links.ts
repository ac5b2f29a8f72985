import type { GuardedPath } from '../fs-guard/path.ts';

/** A file or folder of a session, as it was when its archive had this digest. */
export interface Export {
  session: string;
  path: GuardedPath;
  digest: string;
}

/** A folder of a session, to which files may be added. `label` names their checkpoints. */
export interface UploadTarget {
  session: string;
  folder: GuardedPath;
  label: string;
}

/** A link's secret stands in for a token, for one thing and a short time. `question` is a file in the state folder. */
export type Link = { principal: string; expires: number } & (Export | UploadTarget | { question: string });

export const LINKS_PER_PRINCIPAL = 1000;
