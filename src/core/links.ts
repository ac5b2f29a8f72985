import { randomName } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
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

/** `question` is a file of the state folder. */
export type Link = { principal: string; expires: number } & (Export | UploadTarget | { question: string });

const KEPT_FOR_EACH = 1000;

/** Links to exports, uploads and long questions. The secret in one stands in for a token, for that one thing and a short time. */
export class Links {
  readonly #bySecretHash = new Map<string, Link>();

  add(link: Link): string {
    const own = [...this.#bySecretHash].filter(([, { principal }]) => principal === link.principal);
    for (const [index, [hash, { expires }]] of own.entries()) {
      if (expires < Date.now() || index <= own.length - KEPT_FOR_EACH) this.#bySecretHash.delete(hash);
    }
    const secret = randomName(24);
    this.#bySecretHash.set(sha256(secret), link);
    return secret;
  }

  find(secret: string): Link | undefined {
    const link = this.#bySecretHash.get(sha256(secret));
    return link && link.expires > Date.now() ? link : undefined;
  }
}
