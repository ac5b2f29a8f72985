import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Events } from '../../telemetry/events.ts';
import type { RequestContext } from './context.ts';

interface Series {
  registry: Registry;
  calls: Counter<'tool' | 'status'>;
  seconds: Histogram<'tool'>;
  sessions: Gauge<'state'>;
}

const BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 45, 300];

/** `/metrics`. Each principal has a registry of its own, so that none can be shown another's series. */
export class Prometheus {
  readonly #server = new Registry();
  readonly #byPrincipal = new Map<string, Series>();
  readonly #sandboxes: Gauge<'use'>;

  constructor(events: Events) {
    const registers = [this.#server];
    collectDefaultMetrics({ register: this.#server });
    const failedLogins = new Counter({
      name: 'pymcp_failed_logins_total',
      help: 'Requests without a valid token.',
      registers,
    });
    this.#sandboxes = new Gauge({
      name: 'pymcp_sandboxes',
      help: 'Live sandboxes, in sessions and in the pool.',
      labelNames: ['use'],
      registers,
    });
    events.on('loginRefused', () => failedLogins.inc());
    events.on('callEnded', ({ principal, tool }, { status, ms }) => {
      const { calls, seconds } = this.#of(principal);
      calls.inc({ tool, status });
      seconds.observe({ tool }, ms / 1000);
    });
  }

  async serve({ core, profile, response }: RequestContext): Promise<void> {
    const listed = await (await core.directory()).list(profile.operator ? undefined : profile.principal);
    const principals = new Set([
      profile.principal,
      ...(profile.operator ? [...this.#byPrincipal.keys(), ...listed.map(({ owner }) => owner)] : []),
    ]);
    for (const [use, count] of Object.entries(await core.countSandboxes())) this.#sandboxes.set({ use }, count);
    const texts: string[][] = [];
    for (const principal of principals) {
      const series = this.#of(principal);
      for (const state of ['busy', 'idle', 'stopped', 'held']) {
        series.sessions.set(
          { state },
          listed.filter((each) => each.owner === principal && each.state === state).length,
        );
      }
      texts.push((await series.registry.metrics()).trim().split('\n\n'));
    }
    // The format wants all of a family's lines together, under one heading.
    const families = (texts[0] ?? []).map((_, index) =>
      [...new Set(texts.flatMap((blocks) => blocks[index]?.split('\n') ?? []))].join('\n'),
    );
    const server = profile.operator ? await this.#server.metrics() : '';
    response.writeHead(200, { 'content-type': this.#server.contentType }).end(`${families.join('\n\n')}\n\n${server}`);
  }

  #of(principal: string): Series {
    const known = this.#byPrincipal.get(principal);
    if (known) return known;
    const registry = new Registry();
    const registers = [registry];
    registry.setDefaultLabels({ principal });
    const series = {
      registry,
      calls: new Counter({
        name: 'pymcp_calls_total',
        help: 'Calls of tools and routes.',
        labelNames: ['tool', 'status'],
        registers,
      }),
      seconds: new Histogram({
        name: 'pymcp_call_seconds',
        help: 'How long calls took.',
        labelNames: ['tool'],
        buckets: BUCKETS,
        registers,
      }),
      sessions: new Gauge({ name: 'pymcp_sessions', help: 'Stored sessions.', labelNames: ['state'], registers }),
    };
    this.#byPrincipal.set(principal, series);
    return series;
  }
}
