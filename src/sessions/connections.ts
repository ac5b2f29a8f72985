import { readFileSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { packagePath } from '../base/package.ts';
import { once } from '../base/waiting.ts';
import type { Gateway } from '../gateway/gateway.ts';
import { notAllowed } from '../policy/host-rules.ts';
import type { Profile } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sandbox } from '../sandbox/sandbox.ts';
import { EgressAudit } from '../telemetry/egress-audit.ts';
import type { Events } from '../telemetry/events.ts';
import { SecretAudit } from '../telemetry/secret-audit.ts';
import type { Session } from './session.ts';

export interface ConnectionsContext {
  settings: Settings;
  events: Events;
  gateway: () => Promise<Gateway>;
  /** Answers one request of `mcp_tools`. */
  serveTools: (session: Session, connection: Duplex) => Promise<void>;
}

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

/** Decides what answers the connections that a sandbox relays, and tells it what it may reach. */
export async function serveConnections(sandbox: Sandbox, session: Session, context: ConnectionsContext): Promise<void> {
  const { settings, events } = context;
  const who = { principal: session.profile.principal, session: session.name };
  const [log, uses] = [new EgressAudit(events, who), new SecretAudit(events, who, settings.network.max_secret_paths)];
  void sandbox.ended.then(() => (log.flush(), uses.flush()));
  const onDecision = (target: string, refusal: string | undefined): void => {
    if (refusal !== undefined) session.notify(refusal);
    log.add(target, refusal);
  };
  const egress = once(async () =>
    (await context.gateway()).egressFor(session.profile, {
      onDecision,
      onReached: (target) => session.reach.note('hosts', target),
      onNotice: (notice) => session.notify(notice),
      onUse: (use, refusal) => uses.add(use, refusal),
    }),
  );
  sandbox.channel.onConnection = (service, connection: Duplex, target) => {
    const [mirror, drop] = [mirrors.get(sandbox), (): void => void connection.destroy()];
    const ownPort = /^(?:127\.0\.0\.1|localhost|\[::1\]):(\d+)$/.exec(target)?.[1];
    if (service === 'proxy') egress().then((way) => way.accept(connection), drop);
    else if (service === 'tcp') egress().then((way) => way.acceptFor(target, connection), drop);
    else if (service === 'tools') context.serveTools(session, connection).catch(drop);
    else if (service === 'mirror' && mirror) mirror.accept(connection);
    else drop();
    if (service === 'own' && ownPort) session.withdraw(nothingListens(ownPort));
    else if (service === 'refused' && ownPort) session.notify(nothingListens(ownPort));
    else if (service === 'refused') onDecision(target, notAllowed(target));
  };
  await grant(sandbox, session.profile, context);
}

/** Code may just as well be waiting for a server of its own. */
function nothingListens(port: string): string {
  return `A connection to the sandbox's own port ${port} was refused. If the host's is meant, the operator can allow it in PYMCP_ALLOW_HOSTS, as \`127.0.0.1:${port}\`.`;
}

async function grant(
  sandbox: Sandbox,
  { hosts, secrets, mcpServers }: Profile,
  { gateway, settings }: ConnectionsContext,
): Promise<void> {
  if (hosts.length + mcpServers.length === 0) return;
  const env = Object.fromEntries(secrets.toReversed().map(({ variable, placeholder }) => [variable, placeholder]));
  if (mcpServers.length > 0) env.PYMCP_MCP_SERVERS = mcpServers.join(' ');
  const authority = secrets.length > 0 ? (await (await gateway()).authority()).certificate : '';
  const source = (name: string): string => readFileSync(packagePath(`src/guest/${name}.py`), 'utf8');
  const modules = {
    ...(mcpServers.length > 0 && { mcp_tools: source('mcp_tools') }),
    ...((authority || settings.caCertificates) && { sitecustomize: source('bundled_roots') }),
  };
  await sandbox.request('grant', { hosts: hosts.filter(({ host }) => host), env, authority, modules });
}
