import { rmSync } from 'node:fs';
import type { RequestListener, Server } from 'node:http';
import { LongQuestions } from './approval/long-questions.ts';
import { messageOf, PymcpError } from '../base/errors.ts';
import { randomName } from '../base/files.ts';
import { ignore, once } from '../base/waiting.ts';
import type { PackageIndex } from '../gateway/package-index.ts';
import { Audit } from '../telemetry/audit.ts';
import { createLog, type Log } from '../telemetry/log.ts';
import { Metrics } from '../telemetry/metrics.ts';
import { Secrets } from '../telemetry/secrets.ts';
import { PackageRules } from '../policy/package-rules.ts';
import { type Profile, profileFor } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import type { Backend } from '../sandbox/backend.ts';
import { Jobs } from './jobs/jobs.ts';
import { controlSocket, prepareSocketFolder } from '../sessions/control-socket.ts';
import type { Sessions } from '../sessions/sessions.ts';
import { Links } from './links.ts';

/** All that one server process keeps. What is heavy is loaded at its first use, so that the handshake waits for none of it. */
export class Runtime {
  readonly id = randomName(6);
  readonly settings: Settings;
  /** What code can read, and results must not repeat. */
  readonly passedSecrets = new Secrets();
  /** Those, and every credential: for the log and the audit trail. */
  readonly secrets = new Secrets();
  readonly log: Log;
  readonly audit: Audit;
  readonly rules: PackageRules;
  readonly metrics = new Metrics();
  readonly jobs = new Jobs();
  readonly links = new Links();
  readonly questions: LongQuestions;
  readonly sessions: () => Promise<Sessions>;
  readonly index: () => Promise<PackageIndex>;
  /** Running work may finish, and none may begin. */
  draining = false;
  readonly #profiles = new Map<string, Profile>();
  #opening: Promise<Sessions> | undefined;
  #control: Server | undefined;

  /** `routes` answers on the control socket. */
  constructor(settings: Settings, routes: (runtime: Runtime) => Promise<RequestListener>) {
    this.settings = settings;
    for (const value of Object.values(settings.passedEnv)) {
      this.passedSecrets.add(value);
      this.secrets.add(value);
    }
    this.log = createLog(settings.logLevel, this.secrets);
    this.audit = new Audit(settings, this.secrets, this.log);
    this.questions = new LongQuestions(settings.stateDir);
    this.rules = new PackageRules(settings.packages);
    this.sessions = once(() => (this.#opening = this.#open(routes)));
    this.index = once(
      async () => new (await import('../gateway/package-index.ts')).PackageIndex(settings, this.secrets),
    );
  }

  profile(principal: string): Profile {
    const profile = this.#profiles.get(principal) ?? profileFor(this.settings, principal);
    this.#profiles.set(principal, profile);
    return profile;
  }

  /** Fills the pool and begins the sweeps. A failure is left for the next call to report. */
  warm(): void {
    if (!this.draining) this.sessions().then((sessions) => sessions.warm(), ignore);
  }

  async close(): Promise<void> {
    this.draining = true;
    this.questions.clear();
    await (await this.#opening?.catch(ignore))?.close();
    this.#control?.close().closeAllConnections();
  }

  async #open(routes: (runtime: Runtime) => Promise<RequestListener>): Promise<Sessions> {
    const [{ Sessions }, backend] = await Promise.all([
      import('../sessions/sessions.ts'),
      this.#backend(),
      this.#listen(routes),
    ]);
    const { settings, rules, audit, log } = this;
    return new Sessions({ settings, server: this.id, backend, rules, audit, log });
  }

  async #backend(): Promise<Backend> {
    if (this.settings.backend === 'kubernetes') {
      const { KubernetesBackend } = await import('../kubernetes/backend.ts');
      return new KubernetesBackend(this.settings, this.id);
    }
    const { DockerBackend } = await import('../docker/backend.ts');
    return new DockerBackend(this.settings, this.id);
  }

  /** Others take a server whose socket does not answer for dead, so this comes before any session or container. */
  async #listen(routes: (runtime: Runtime) => Promise<RequestListener>): Promise<void> {
    if (this.#control) return;
    const { createServer } = await import('node:http');
    const { stateDir } = this.settings;
    const path = controlSocket(stateDir, this.id);
    const listener = once(() => routes(this));
    const server = createServer({ requestTimeout: 0 }, (request, response) => {
      listener().then(
        (answer) => answer(request, response),
        () => response.destroy(),
      );
    });
    try {
      prepareSocketFolder(stateDir);
      await new Promise<void>((resolve, reject) => server.on('error', reject).listen(path, resolve));
    } catch (error) {
      if (error instanceof PymcpError) throw error;
      throw new PymcpError(
        'invalid_setting',
        `The state folder cannot be used: ${messageOf(error)}`,
        'Set PYMCP_STATE_DIR to a folder that this user can write to.',
      );
    }
    process.once('exit', () => process.platform === 'win32' || rmSync(path, { force: true }));
    this.#control = server.unref();
  }
}
