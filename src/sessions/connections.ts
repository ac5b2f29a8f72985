import { readFileSync } from 'node:fs';
import type { Duplex } from 'node:stream';
import { packagePath } from '../base/package.ts';
import { ignore, once } from '../base/waiting.ts';
import type { Egress } from '../gateway/egress.ts';
import type { Gateway } from '../gateway/gateway.ts';
import { howToAllow, notAllowed } from '../gateway/requestable.ts';
import type { HostRule } from '../policy/host-rules.ts';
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
const egresses = new WeakMap<Sandbox, Egress>();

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
  const egress = once(async () => {
    const made = (await context.gateway()).egressFor(who.principal, () => session.access, {
      onDecision,
      onReached: (target) => session.reach.note('hosts', target),
      onNotice: (notice) => session.notify(notice),
      onUse: (use, refusal) => uses.add(use, refusal),
    });
    egresses.set(sandbox, made);
    return made;
  });
  sandbox.channel.onConnection = (service, connection: Duplex, target) => {
    const [mirror, drop] = [mirrors.get(sandbox), (): void => void connection.destroy()];
    const ownPort = /^(?:127\.0\.0\.1|localhost|\[::1\]):(\d+)$/.exec(target)?.[1];
    if (service === 'proxy') egress().then((way) => way.accept(connection), drop);
    else if (service === 'tcp') egress().then((way) => way.acceptFor(target, connection), drop);
    else if (service === 'tools') context.serveTools(session, connection).catch(drop);
    else if (service === 'mirror' && mirror) mirror.accept(connection);
    else drop();
    const { mayRequest } = session.access;
    if (service === 'own' && ownPort) session.withdraw(nothingListens(mayRequest, ownPort));
    else if (service === 'refused' && ownPort) session.notify(nothingListens(mayRequest, ownPort));
    else if (service === 'refused') onDecision(target, notAllowed(mayRequest, target));
  };
  await grant(sandbox, session.access, context);
}

/** For a sandbox that is running: what is no longer allowed ends, and the supervisor learns the present hosts. */
export async function updateConnections(sandbox: Sandbox, { hosts }: Profile): Promise<void> {
  egresses.get(sandbox)?.review();
  await sandbox.request('allow', { hosts: named(hosts) }).catch(ignore);
}

/** What code finds in its environment for the secrets. Of two with one variable, the first counts. */
export function placeholdersOf({ secrets }: Profile): Record<string, string> {
  return Object.fromEntries(secrets.toReversed().map(({ variable, placeholder }) => [variable, placeholder]));
}

/** Code may just as well be waiting for a server of its own. */
function nothingListens(mayRequest: HostRule[], port: string): string {
  return `A connection to the sandbox's own port ${port} was refused. The host's port is another matter. ${howToAllow(mayRequest, `127.0.0.1:${port}`)}`;
}

/** A bare range is reached only through the proxy. */
function named(hosts: HostRule[]): HostRule[] {
  return hosts.filter(({ host }) => host);
}

async function grant(sandbox: Sandbox, profile: Profile, { gateway, settings }: ConnectionsContext): Promise<void> {
  const { hosts, secrets, mcpServers } = profile;
  if (hosts.length + mcpServers.length === 0 && !settings.caCertificates) return;
  const env = placeholdersOf(profile);
  if (mcpServers.length > 0) env.PYMCP_MCP_SERVERS = mcpServers.join(' ');
  const authority = secrets.length > 0 ? (await (await gateway()).authority()).certificate : '';
  const source = (name: string): string => readFileSync(packagePath(`src/guest/${name}.py`), 'utf8');
  const modules = {
    ...(mcpServers.length > 0 && { mcp_tools: source('mcp_tools') }),
    ...((authority || settings.caCertificates) && { sitecustomize: source('bundled_roots') }),
  };
  await sandbox.request('grant', { hosts: named(hosts), env, authority, modules });
}
