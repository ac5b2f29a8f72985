import { setMaxListeners } from 'node:events';
import type { Duplex } from 'node:stream';
import { ExpiringSecrets } from '../../base/expiring-secrets.ts';
import { weakMemo } from '../../base/weak-memo.ts';
import type { Session } from '../../sessions/session.ts';

/** A link to a port in a sandbox. */
export interface Preview {
  principal: string;
  session: Session;
  port: number;
  /** Its own, which no other preview has. */
  origin: URL;
  expires: number;
  /** Aborted with its time, or with its session. */
  ended: AbortSignal;
}

export const PREVIEW_PATH = '/.pymcp-preview/';
const PER_PRINCIPAL = 100;

const openIn = weakMemo((session: Session) => {
  const open = new Set<() => void>();
  session.onClose(() => open.forEach((end) => end()));
  return open;
});

/** The previews that this server has opened. */
export class Previews {
  /** `http.preview_url`, once a server answers there. */
  published: URL | undefined;
  readonly #ends = new WeakMap<Preview, () => void>();
  readonly #secrets = new ExpiringSecrets<Preview>(PER_PRINCIPAL, (preview) => this.#ends.get(preview)?.());

  /** Returns its link. Until it ends, its session does not count as idle. */
  open(given: Omit<Preview, 'ended' | 'principal'>, idleMs: number): string {
    const [{ session, origin, expires }, ending] = [given, new AbortController()];
    setMaxListeners(0, ending.signal);
    const preview = { ...given, principal: session.profile.principal, ended: ending.signal };
    const awake = setInterval(() => session.retain(true)(), Math.min(idleMs / 2, 30_000)).unref();
    const expiry = setTimeout(() => end(), expires - Date.now()).unref();
    const end = (): void => {
      clearInterval(awake);
      clearTimeout(expiry);
      openIn(session).delete(end);
      ending.abort();
    };
    openIn(session).add(end);
    this.#ends.set(preview, end);
    return `${origin.origin}${PREVIEW_PATH}${this.#secrets.add(preview)}`;
  }

  /** A secret counts only at its own host. */
  find(secret: string, hostname: string): Preview | undefined {
    const found = this.#secrets.find(secret);
    return found?.origin.hostname === hostname && !found.ended.aborted ? found : undefined;
  }
}

/** Nothing, if nothing listens. It starts no sandbox, since a new one would have no app. */
export async function connectTo({ live: sandbox }: Session, port: number): Promise<Duplex | undefined> {
  if (!sandbox) return undefined;
  const stream = sandbox.channel.openStream();
  let listening = false;
  try {
    ({ listening } = await sandbox.request('connect', { port, stream: stream.id }));
    return listening ? stream : undefined;
  } finally {
    if (!listening) stream.destroy();
  }
}
