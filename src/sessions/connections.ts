import type { Duplex } from 'node:stream';
import { once } from '../base/waiting.ts';
import type { Audit } from '../telemetry/audit.ts';
import { EgressTrail } from '../telemetry/egress-trail.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Session } from './session.ts';

/** Decides what answers the connections that a sandbox relays. */
export function serveConnections(sandbox: Sandbox, session: Session, settings: Settings, audit: Audit): void {
  const trail = new EgressTrail(audit, { principal: session.profile.principal, session: session.name });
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
    if (service === 'proxy') void egress().then((proxy) => proxy.accept(connection));
    else if (session.mirror) session.mirror.accept(connection);
    else connection.destroy();
  };
}
