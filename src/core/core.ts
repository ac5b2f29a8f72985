import { setMaxListeners } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Duplex } from 'node:stream';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { attempt, messageOf, PymcpError } from '../base/errors.ts';
import { ExpiringSecrets } from '../base/expiring-secrets.ts';
import { randomName } from '../base/files.ts';
import { ignore, once } from '../base/waiting.ts';
import { weakMemo } from '../base/weak-memo.ts';
import type { Fetch } from '../gateway/fetch.ts';
import type { McpServers } from '../gateway/mcp-servers.ts';
import { valueOfSecret } from '../policy/credentials.ts';
import { PackageRules } from '../policy/package-rules.ts';
import type { Reload } from '../policy/live-policy.ts';
import type { Profile } from '../policy/profile.ts';
import { Profiles } from '../policy/profiles.ts';
import type { Settings } from '../policy/settings.ts';
import type { Backend } from '../sandbox/backend.ts';
import { controlSocket, isAlive, liveServers } from '../sessions/control-socket.ts';
import type { Session } from '../sessions/session.ts';
import type { SessionServices } from '../sessions/assemble.ts';
import type { WriteBacks } from '../shares/write-back.ts';
import { Audit } from '../telemetry/audit.ts';
import { Events } from '../telemetry/events.ts';
import { createLog, type Log } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { Names } from '../telemetry/names.ts';
import { Secrets } from '../telemetry/secrets.ts';
import { Approvals } from './approval/approvals.ts';
import { LongQuestions } from './approval/long-questions.ts';
import { Jobs } from './jobs/jobs.ts';
import { type Link, LINKS_PER_PRINCIPAL } from './links.ts';
import type { Answer } from './outcome.ts';
import { type Invocation, type PipelineContext, runPipeline } from './pipeline.ts';
import { Previews } from './showing/previews.ts';
import { Timelines } from './timeline/timelines.ts';

/** What the core needs from the layers that it does not know. */
export interface Ports {
  openBackend(core: Core): Promise<Backend>;
  /** Opens the control socket, and returns what closes it. */
  listen(core: Core): Promise<() => void>;
  /** Serves links on loopback until the signal, and returns the origin. */
  serveLinks(core: Core, until: AbortSignal): Promise<string>;
}

/** One pymcp: it owns the services and runs the operations. What is heavy loads at its first use, after the handshake. */
export class Core {
  readonly id = randomName(6);
  readonly settings: Settings;
  readonly profiles: Profiles;
  readonly log: Log;
  readonly events = new Events();
  readonly links = new ExpiringSecrets<Link>(LINKS_PER_PRINCIPAL);
  /** Every credential: for the log, the audit log and errors that are no call's. */
  readonly secrets = new Secrets();
  readonly approvals: Approvals;
  readonly names: Names;
  readonly timelines: Timelines;
  readonly previews = new Previews();
  /** For an address of the operator's. */
  readonly fetch: Fetch = async (url, init) => (await this.#fetch())(url, init);
  readonly #fetch = once(async () => (await import('../gateway/fetch.ts')).fetchOf(this.settings));
  readonly sessions = once(async () => (await this.#opened()).sessions);
  readonly directory = async () => (await this.#opened()).directory;
  readonly starter = async () => (await this.#opened()).starter;
  readonly countSandboxes = async () => (await this.#opened()).countSandboxes();
  readonly #opened: () => Promise<SessionServices>;
  readonly #context: PipelineContext;
  readonly #closing = new AbortController();
  #draining = false;
  #opening: Promise<SessionServices> | undefined;
  #mcpServers: Promise<McpServers> | undefined;
  #stopListening: (() => void) | undefined;

  constructor(settings: Settings, ports: Ports) {
    const { events, links, secrets } = this;
    secrets.addFromUrl(settings.network.proxy);
    secrets.addWhole(settings.env[settings.oidc?.client_secret_env ?? '']);
    this.settings = settings;
    this.profiles = new Profiles(settings);
    this.#maskCredentials();
    this.timelines = new Timelines(
      (profile) => this.#contextOf(profile).passedSecrets,
      settings.sessions.keep_variables,
    );
    this.names = new Names(settings.stateDir);
    this.approvals = new Approvals(settings, this.id, (pending) => {
      const { webhook } = settings.approvals;
      if (webhook)
        void import('./approval/webhook.ts').then(({ announce }) =>
          announce(webhook, pending, this.names.of(pending.principal), this.fetch, this.log),
        );
    });
    this.log = createLog(settings.logLevel, secrets);
    this.#opened = once(() => (this.#opening = this.#open(ports)));
    this.#context = {
      server: this.id,
      approvals: this.approvals,
      timelines: this.timelines,
      settings,
      events,
      links,
      previews: this.previews,
      passedSecrets: new Secrets(),
      log: this.log,
      sessions: this.sessions,
      directory: this.directory,
      starter: this.starter,
      registry: async () => (await this.#opened()).registry,
      tombstones: async () => (await this.#opened()).tombstones,
      openedHosts: async () => (await this.#opened()).openedHosts,
      index: once(async () => new (await import('../gateway/package-index.ts')).PackageIndex(settings, secrets)),
      audit: new Audit(settings, secrets, this.names, this.log),
      metrics: new Metrics(),
      jobs: new Jobs(),
      loopbackOrigin: once(() => ports.serveLinks(this, this.#closing.signal)),
      writeBacks: async () => (await this.sessions(), this.#writeBacks()),
      questions: new LongQuestions(settings.stateDir),
      rules: new PackageRules(settings.packages),
      closing: this.#closing.signal,
      isDraining: () => this.#draining,
      profileOf: (principal) => this.profile(principal),
    };
    setMaxListeners(0, this.#closing.signal);
    this.#context.audit.subscribe(events);
    this.#context.metrics.subscribe(events);
    if (settings.source.file) void this.#followPolicy();
  }

  run<Args, Fields>(invocation: Invocation<Args, Fields>): Promise<Answer<Fields>> {
    return runPipeline(this.#contextOf(invocation.caller.profile), invocation);
  }

  profile(principal: string): Profile {
    return this.profiles.of(principal);
  }

  /** The control sockets of the servers that share the state folder, by their ids. This one is among them. */
  async controlSockets(): Promise<Map<string, string>> {
    const { stateDir } = this.settings;
    await this.sessions();
    return new Map((await liveServers(stateDir)).map((server) => [server, controlSocket(stateDir, server)]));
  }

  /** Running work may finish, and none may begin. */
  get draining(): boolean {
    return this.#draining;
  }

  /** Fills the pool and begins the sweeps. A failure is left for the next call to report. */
  warm(): void {
    if (!this.#draining) this.#opened().then(({ warm }) => warm(), ignore);
  }

  /** Begins no new work, and waits that long for what runs. */
  async drain(ms: number): Promise<void> {
    this.#draining = true;
    const sessions = (await this.#opening?.catch(ignore))?.sessions;
    for (const deadline = Date.now() + ms; sessions?.busy && Date.now() < deadline; ) await sleep(25);
  }

  async close(): Promise<void> {
    this.#draining = true;
    this.#closing.abort();
    this.#context.questions.clear();
    await (await this.#opening?.catch(ignore))?.close();
    await (await this.#mcpServers)?.close();
    this.#stopListening?.();
    // The last calls' lines are written a turn after their answers.
    await nextTurn();
    this.#context.audit.close();
  }

  /** Results are masked only of the principal's own variables, or a guess at another's could be checked. */
  readonly #contextOf = weakMemo((profile: Profile): PipelineContext => {
    const context = { ...this.#context, passedSecrets: new Secrets() };
    for (const value of Object.values(profile.passedEnv)) context.passedSecrets.add(value);
    return context;
  });

  #maskCredentials(): void {
    const { passedEnv, secrets, mcp_servers, env } = this.settings;
    for (const value of [
      ...Object.values(passedEnv),
      ...Object.entries(secrets).map(([name, secret]) => attempt(() => valueOfSecret(name, secret, env))),
      ...Object.values(mcp_servers).flatMap(({ credentials }) => credentials),
    ])
      this.secrets.addWhole(value);
  }

  async #followPolicy(): Promise<void> {
    const onReload = ({ changed, needsRestart }: Reload): void => {
      this.profiles.onReload();
      this.#maskCredentials();
      this.#opening?.then(({ followPolicy }) => followPolicy(), ignore);
      this.#mcpServers?.then((servers) => servers.followPolicy(), ignore);
      this.log.info('The policy was read again.', { changed });
      const needs_restart = needsRestart.length > 0 ? needsRestart : undefined;
      if (needs_restart) this.log.warn('These keys take effect only after a restart.', { keys: needs_restart });
      this.events.emit('policyReloaded', { changed, needs_restart });
    };
    const onProblem = (reason: string): void => {
      this.log.error('The policy file cannot be used, so the earlier policy stays in force.', { reason });
      this.events.emit('policyRefused', reason);
    };
    const { followPolicy } = await import('../policy/live-policy.ts');
    followPolicy(this.settings, { onReload, onProblem }, this.#closing.signal);
  }

  async #serveTools(session: Session, connection: Duplex): Promise<void> {
    this.#mcpServers ??= import('../gateway/mcp-servers.ts').then(
      ({ McpServers }) => new McpServers(this.settings, this.profiles, this.log),
    );
    const [{ serveTools }, servers] = await Promise.all([import('./execution/tool-calls.ts'), this.#mcpServers]);
    return serveTools(session, connection, { ...this.#context, servers });
  }

  async #writeBacks(): Promise<WriteBacks> {
    const { stateDir, sessions } = this.settings;
    const writeBacks = new (await import('../shares/write-back.ts')).WriteBacks(stateDir, this.id);
    for (const said of await writeBacks.recover((server) => isAlive(stateDir, server), sessions.retention_days))
      this.log.warn(said);
    return writeBacks;
  }

  async #open(ports: Ports): Promise<SessionServices> {
    if (this.#closing.signal.aborted) throw new PymcpError('shutting_down', 'The server is shutting down.');
    // Others take a server whose socket does not answer for dead, so it comes before any session or container.
    const listen = async (): Promise<void> => {
      this.#stopListening ??= await ports.listen(this);
    };
    const [{ assembleSessions }, backend] = await Promise.all([
      import('../sessions/assemble.ts'),
      ports.openBackend(this),
      listen(),
    ]);
    const { settings, rules, events, log } = this.#context;
    if (existsSync(join(settings.stateDir, 'applied')))
      await this.#writeBacks().catch((error: unknown) =>
        log.error('Interrupted changes could not be taken back.', { reason: messageOf(error) }),
      );
    const gateway = once(async () => new (await import('../gateway/gateway.ts')).Gateway(settings, this.secrets));
    const serveTools = this.#serveTools.bind(this);
    const { id: server, profiles } = this;
    return assembleSessions({ settings, server, profiles, backend, rules, events, log, gateway, serveTools });
  }
}
