import { randomName } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import type { GuardedPath } from '../fs-guard/path.ts';

export interface Link {
  principal: string;
  session: string;
  path: GuardedPath;
  expires: number;
}

const KEPT_FOR_EACH = 1000;

/** The download links of export_file. The secret in a link stands in for a token, for that one path and a short time. */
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
