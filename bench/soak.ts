// Mixed work in 100 sessions of 10 principals over HTTP, while containers are killed, the engine restarts and
// connections drop. It needs root, for an engine of its own. `npm run soak -- MINUTES SESSIONS` changes its size.
import assert from 'node:assert/strict';
import { randomInt, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore, within } from '../src/base/waiting.ts';
import type { Agent, Fields } from '../test/support/agent.ts';
import { atEnd, cleanUp } from '../test/support/cleanup.ts';
import { connectTo, HttpServer, tokenOf, tokensOf } from '../test/support/http.ts';
import { Installation } from '../test/support/installation.ts';
import { PROPER_FLAGS, SecondEngine } from '../test/support/second-engine.ts';
import { percentile } from './measure.ts';

const MINUTES = Number(process.argv[2] ?? 10);
const SESSIONS = Number(process.argv[3] ?? 100);
const PRINCIPALS = Array.from({ length: 10 }, (_, index) => `p${index}`);
// After a restart of the engine, a call waits its turn among 100 starts.
const HUNG_MS = 300_000;
const POOL = 4;
const counts: Record<string, number> = {};
const count = (what: string) => (counts[what] = (counts[what] ?? 0) + 1);

/** One session, and what it has been told is stored. */
class Worker {
  readonly #agent: Agent;
  readonly #name: string;
  /** By path. A write that was not acknowledged may have happened, so there can be several. */
  readonly #possible = new Map<string, (string | undefined)[]>();
  /** For the report of a loss. */
  readonly #writes: string[] = [];

  constructor(agent: Agent, name: string) {
    this.#agent = agent;
    this.#name = name;
  }

  async begin(): Promise<void> {
    await this.#echo(this.#name, {});
  }

  async work(until: number): Promise<void> {
    do {
      const [path, mark] = [`f${randomInt(5)}`, `${this.#name}:${randomUUID()}`];
      const kind = randomInt(20);
      if (kind < 4) await this.#store(path, mark, 'write_file', { path, content: mark, confirm: true });
      else if (kind < 6)
        await this.#store(path, mark, 'execute_python', {
          code: `import os; open('t', 'w').write('${mark}'); os.replace('t', '${path}')`,
        });
      else if (kind < 10) await this.#verify(path);
      else if (kind === 10) await this.#echo(mark, { dry_run: true }, `open('${path}', 'w').write('dry')`);
      else await this.#echo(mark, { mode: kind === 11 ? 'subprocess' : 'inline', background: kind === 12 });
      await sleep(randomInt(5000));
    } while (Date.now() < until);
  }

  async finish(): Promise<void> {
    for (const path of this.#possible.keys()) assert(await this.#verify(path), `${this.#name} cannot read ${path}`);
    await this.#agent.must('delete_session', { confirm: true });
  }

  async #store(path: string, mark: string, tool: string, args: Fields): Promise<void> {
    const began = Date.now();
    const result = await this.#call(tool, args);
    const stored = result?.status === 'ok';
    this.#writes.push(`${path} ${mark} ${tool} ${began} ${Date.now()} ${result?.error?.code ?? result?.status}`);
    this.#possible.set(path, stored ? [mark] : [...(this.#possible.get(path) ?? [undefined]), mark]);
  }

  async #verify(path: string): Promise<boolean> {
    const result = await this.#call('read_file', { path });
    if (result?.status !== 'ok' && result?.error.code !== 'not_found') return false;
    assert(
      (this.#possible.get(path) ?? [undefined]).includes(result.content),
      `${this.#name} lost ${path}: ${result.text}\n${this.#writes.filter((line) => line.startsWith(path)).join('\n')}`,
    );
    return true;
  }

  async #echo(mark: string, more: Fields, first = ''): Promise<void> {
    const result = await this.#call('execute_python', { code: `${first}\nprint('${mark}')`, ...more });
    if (result?.status === 'ok') assert.equal(result.stdout, `${mark}\n`);
  }

  /** Follows a job to its end. Undefined if the connection was dropped. */
  async #call(tool: string, args: Fields): Promise<Fields | undefined> {
    const follow = async () => {
      let result = await this.#agent.call(tool, args);
      while (result.status === 'running')
        result = await this.#agent.call('get_job', { job_id: result.job_id, wait_secs: 30 });
      return { result };
    };
    const ended = await within(
      HUNG_MS,
      follow().catch((error: Error) => (assert(!/schema|isError/.test(error.message), error), { result: undefined })),
    );
    assert(ended, `${this.#name}: ${tool} hung`);
    assert(ended.result?.error?.code !== 'internal_error', ended.result?.text);
    count(ended.result?.error?.code ?? ended.result?.status ?? 'connection dropped');
    return ended.result;
  }
}

/** A relay to the server whose connections can be cut. */
async function relayTo(port: number): Promise<{ origin: string; cut: () => void }> {
  const open = new Set<Socket>();
  const relay = createServer((client) => {
    const onward = connect(port, '127.0.0.1');
    open.add(client);
    for (const [one, other] of [
      [client, onward],
      [onward, client],
    ] as const)
      one
        .on('error', ignore)
        .on('close', () => (open.delete(one), other.destroy()))
        .pipe(other);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => relay.close());
  return {
    origin: `http://127.0.0.1:${(relay.address() as AddressInfo).port}`,
    cut: () => open.forEach((socket) => socket.destroy()),
  };
}

async function soak(): Promise<void> {
  const engine = await SecondEngine.start({ runtimes: { runsc: PROPER_FLAGS }, images: ['pymcp-python:latest'] });
  const installation = new Installation({
    PYMCP_DOCKER_HOST: engine.address,
    PYMCP_RUNTIME: 'runsc',
    PYMCP_TOKENS: tokensOf('local', ...PRINCIPALS),
    PYMCP_MAX_SESSIONS: '120',
    PYMCP_POOL_SIZE: `${POOL}`,
    NODE_OPTIONS: `--expose-gc --import "data:text/javascript,process.on('SIGUSR2',()=>gc())"`,
  });
  const server = await HttpServer.start(installation);
  const relay = await relayTo(server.port);
  const agents = await Promise.all(PRINCIPALS.map((name) => connectTo(relay.origin, tokenOf(name))));
  const workers = (each: number) =>
    agents.flatMap((agent, at) =>
      Array.from({ length: each }, (_, number) => new Worker(agent.in(`s${number}`), `p${at}/s${number}`)),
    );

  const atRest = async (crew: Worker[]) => {
    await Promise.all(crew.map((worker) => worker.finish()));
    relay.cut();
    await sleep(20_000);
    server.process.kill('SIGUSR2');
    await sleep(1000);
    const metrics = await (await server.fetch('local', '/metrics')).text();
    return {
      containers: (await engine.docker.listContainers({ all: true })).length,
      volumes: (await engine.docker.listVolumes()).Volumes.length,
      descriptors: readdirSync(`/proc/${server.process.pid}/fd`).length,
      heap_mb: Math.round(Number(/^nodejs_heap_size_used_bytes (\d+)/m.exec(metrics)?.[1]) / 2 ** 20),
    };
  };
  const live: number[] = [];
  const disturb = async (until: number) => {
    const restarts = [0.3, 0.65].map((share) => Date.now() + share * MINUTES * 60_000);
    for (await sleep(3000); Date.now() < until; await sleep(3000)) {
      if (Date.now() > (restarts[0] ?? Infinity)) {
        restarts.shift();
        await engine.stop();
        await engine.run();
        count('(engine restarts)');
      } else if (randomInt(5) === 0) {
        relay.cut();
        count('(cuts of all connections)');
      } else {
        const running = await engine.docker.listContainers();
        live.push(running.length);
        const victim = running[randomInt(running.length + 1)];
        if (victim)
          await engine.docker
            .getContainer(victim.Id)
            .kill()
            .then(() => count('(containers killed)'), ignore);
      }
    }
  };

  const few = workers(1);
  await Promise.all(few.map((worker) => worker.work(Date.now() + 30_000)));
  const before = await atRest(few);
  const all = workers(Math.ceil(SESSIONS / PRINCIPALS.length));
  await Promise.all(all.map((worker) => worker.begin()));
  const until = Date.now() + MINUTES * 60_000;
  await Promise.all([disturb(until), ...all.map((worker) => worker.work(until))]);
  await sleep(5000);
  const after = await atRest(all);
  console.log(counts, { before, after, live: { median: percentile(live), most: percentile(live, 1) } });
  assert(after.containers <= POOL && after.volumes <= POOL, 'containers or volumes have leaked');
  assert(after.descriptors <= before.descriptors + 5, 'descriptors have leaked');
  // The latest 1,000 executions and 50 jobs of each principal are kept on purpose.
  assert(after.heap_mb <= before.heap_mb + 15, 'memory has leaked');
  assert.doesNotMatch(server.stderr, /"level":"error"/);
  console.log('Nothing was lost, misdelivered, hung or leaked.');
}

await soak().catch((error: unknown) => ((process.exitCode = 1), console.error(error, counts)));
await cleanUp();
process.exit();
