// Mixed work in 100 sessions of 10 principals over HTTP, while containers are killed, the engine restarts and
// connections drop. It needs root, for an engine of its own. `npm run soak -- MINUTES SESSIONS` changes its size.
import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { readdirSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { ignore } from '../../src/base/waiting.ts';
import { cleanUp } from '../../test/support/cleanup.ts';
import { connectTo, HttpServer, tokenOf, tokensOf } from '../../test/support/http.ts';
import { benchInstallation } from '../installation.ts';
import { relayTo } from '../../test/support/relay.ts';
import { PROPER_FLAGS, SecondEngine } from '../../test/support/second-engine.ts';
import { percentile } from '../measure.ts';
import { count, counts, Worker } from './worker.ts';

const MINUTES = Number(process.argv[2] ?? 10);
const SESSIONS = Number(process.argv[3] ?? 100);
const PRINCIPALS = Array.from({ length: 10 }, (_, index) => `p${index}`);
const POOL = 4;

async function soak(): Promise<void> {
  const engine = await SecondEngine.start({ runtimes: { runsc: PROPER_FLAGS }, images: ['pymcp-python:latest'] });
  const installation = benchInstallation({
    PYMCP_DOCKER_HOST: engine.address,
    PYMCP_RUNTIME: 'runsc',
    PYMCP_KEEP_VARIABLES: process.env.PYMCP_KEEP_VARIABLES ?? 'true',
    PYMCP_TOKENS: tokensOf('local', ...PRINCIPALS),
    PYMCP_MAX_SESSIONS: '120',
    PYMCP_POOL_SIZE: `${POOL}`,
    NODE_OPTIONS: `--expose-gc --import "data:text/javascript,process.on('SIGUSR2',()=>gc())"`,
  });
  const server = await HttpServer.start(installation);
  const relay = await relayTo(server.port);
  const agents = await Promise.all(
    PRINCIPALS.map((name, at) => connectTo(relay.origin, tokenOf(name), { era: at % 2 ? 'older' : 'modern' })),
  );
  const workers = (each: number) =>
    agents.flatMap((agent, at) =>
      Array.from({ length: each }, (_, number) => new Worker(agent, relay.origin, `p${at}`, `s${number}`)),
    );

  const atRest = async (crew: Worker[]) => {
    await Promise.all(crew.map((worker) => worker.finish()));
    relay.cut();
    // An older client's answers are kept for two minutes.
    await sleep(125_000);
    server.process.kill('SIGUSR2');
    await sleep(1000);
    const metrics = await (await server.fetch('local', '/metrics')).text();
    const megabytes = (name: string) =>
      Math.round(Number(new RegExp(`^${name} (\\d+)`, 'm').exec(metrics)?.[1]) / 2 ** 20);
    return {
      containers: (await engine.docker.listContainers({ all: true })).length,
      volumes: (await engine.docker.listVolumes()).Volumes.length,
      descriptors: readdirSync(`/proc/${server.process.pid}/fd`).length,
      heap_mb: megabytes('nodejs_heap_size_used_bytes'),
      buffers_mb: megabytes('nodejs_external_memory_bytes'),
    };
  };
  const live: number[] = [];
  const disturb = async (until: number) => {
    const restarts = [0.3, 0.65].slice(0, MINUTES / 5).map((share) => Date.now() + share * MINUTES * 60_000);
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
  assert(after.buffers_mb <= before.buffers_mb + 10, 'buffers have leaked');
  assert.doesNotMatch(server.stderr, /"level":"error"/);
  console.log('Nothing was lost, misdelivered, hung or leaked.');
}

await soak().catch((error: unknown) => ((process.exitCode = 1), console.error(error, counts)));
await cleanUp();
process.exit();
