import type { Duplex } from 'node:stream';
import { once } from '../base/waiting.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { EgressTrail } from '../telemetry/egress-trail.ts';
import type { Events } from '../telemetry/events.ts';
import type { Session } from './session.ts';

interface Mirror {
  accept(connection: Duplex): void;
}

const mirrors = new WeakMap<Sandbox, Mirror>();

/** The sandbox reaches a package index only for as long as one step of an install runs. */
export async function withMirror<T>(sandbox: Sandbox, mirror: Mirror, step: () => Promise<T>): Promise<T> {
  mirrors.set(sandbox, mirror);
  try {
    return await step();
  } finally {
    mirrors.delete(sandbox);
  }
}

/** Decides what answers the connections that a sandbox relays. */
export function serveConnections(sandbox: Sandbox, session: Session, settings: Settings, events: Events): void {
  const trail = new EgressTrail(events, { principal: session.profile.principal, session: session.name });
  void sandbox.ended.then(() => trail.flush());
  const onDecision = (target: string, refusal: string | undefined): void => {
    if (refusal !== undefined) session.notify(refusal);
    trail.add(target, refusal);
  };
  const egress = once(async () => {
    const { Egress } = await import('../gateway/egress.ts');
    return new Egress({ rules: session.profile.hosts, limits: settings.network, onDecision });
  });
  sandbox.channel.onConnection = (service, connection: Duplex) => {
    const mirror = mirrors.get(sandbox);
    if (service === 'proxy') void egress().then((proxy) => proxy.accept(connection));
    else if (mirror) mirror.accept(connection);
    else connection.destroy();
  };
}
