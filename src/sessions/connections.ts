import type { Duplex } from 'node:stream';
import { once } from '../base/waiting.ts';
import type { Audit } from '../observe/audit.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import type { Session } from './session.ts';

// Code that retries a refused host in a loop must not push everything else out of the trail.
const REFUSALS_A_MINUTE = 60;

/** Decides what answers the connections that a sandbox relays. */
export function serveConnections(sandbox: Sandbox, session: Session, settings: Settings, audit: Audit): void {
  const who = { event: 'egress', principal: session.profile.principal, session: session.name } as const;
  let refusals = 0;
  const onDecision = (target: string, refusal: string | undefined): void => {
    if (refusal === undefined) return audit.note({ ...who, target, outcome: 'allowed' });
    session.notify(refusal);
    if (refusals++ === 0) setTimeout(closeMinute, 60_000).unref();
    if (refusals <= REFUSALS_A_MINUTE) audit.note({ ...who, target, outcome: 'refused', reason: refusal });
  };
  const closeMinute = (): void => {
    if (refusals > REFUSALS_A_MINUTE) audit.note({ ...who, outcome: 'refused', repeats: refusals - REFUSALS_A_MINUTE });
    refusals = 0;
  };
  const egress = once(async () => {
    const { Egress } = await import('../network/egress.ts');
    return new Egress({ rules: session.profile.hosts, limits: settings.network, onDecision });
  });
  sandbox.channel.onConnection = (service, connection: Duplex) => {
    if (service === 'proxy') void egress().then((proxy) => proxy.accept(connection));
    else if (session.mirror) session.mirror.accept(connection);
    else connection.destroy();
  };
}
