import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { packagePath } from '../src/base/package.ts';
import { atEnd, cleanUp, folderWith } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import type { Env } from '../test/support/installation.ts';
import { startLauncher, throughLauncher } from '../test/support/launcher.ts';
import { dockerExec, IMAGE, idleBare } from './bare.ts';
import { ADDITION, addition, connect, pymcp } from './client.ts';
import { benchInstallation, DEFAULT_POOL, SETTLE_MS } from './installation.ts';
import { check, interleave, percentile, type Row, row, type Trial, timed, untilQuiet } from './measure.ts';
import { inContainer, peersPython } from './work/sides.ts';

const BURST = 200;
const UNSANDBOXED = 'mcp-python-interpreter 1.2.3, with no sandbox';

export async function warm(): Promise<Row[]> {
  const env = { ...process.env, DOCKER_HOST: (await engine()).address };
  const [ours, bare] = [await pymcp(DEFAULT_POOL), await idleBare()];
  const floor = await connect(process.execPath, [packagePath('bench/peers/floor.js'), bare.id], env);
  const peers = await peersPython();
  const open = await unsandboxed();
  const seen = await interleave(15, {
    exec: () => dockerExec(bare, 'python3', '-c', ADDITION),
    llm: await llmSandbox(join(peers, 'python'), env),
    floor: [async () => check((await floor.call('run', { code: ADDITION })).text === '2\n', 'floor'), BURST],
    ours: [addition(ours), BURST],
    open: [open, BURST],
  });
  const work = 'Warm `print(1+1)`';
  return [
    row(work, seen.ours, 'An MCP tool with a bare Python loop over attach', seen.floor, { times: 2 }),
    row(work, seen.ours, UNSANDBOXED, seen.open, { faster: 1.2 }),
    row(work, seen.ours, 'llm-sandbox 0.3.46, in an open session', seen.llm, { faster: 140 }),
    row(work, seen.ours, '`docker exec python3 -c`', seen.exec, { faster: 30 }),
    row(`${work}, 99th percentile`, [percentile(seen.ours, 0.99)], 'Its own median', seen.ours, { times: 5 }),
  ];
}

/** Each server is new, so the pool is filling again and Node has optimised nothing yet. */
export async function early(): Promise<Row[]> {
  const firstCalls = (start: () => Promise<Trial>) => async () => {
    const [call, waits] = [await start(), [] as number[]];
    await call();
    while (waits.length < BURST) waits.push(await timed(call));
    await cleanUp();
    await untilQuiet();
    return percentile(waits);
  };
  const seen = await interleave(5, {
    ours: firstCalls(async () => addition(await pymcp(DEFAULT_POOL))),
    open: firstCalls(unsandboxed),
  });
  return [
    row(`A new server's first ${BURST} calls of \`${ADDITION}\``, seen.ours, UNSANDBOXED, seen.open, { faster: 1.2 }),
  ];
}

export async function paced(): Promise<Row[]> {
  const [ours, bare] = [await pymcp(DEFAULT_POOL), await inContainer('bare', (await engine()).runtime)];
  const afterPause = (call: () => Promise<unknown>) => async () => (await sleep(500), timed(call));
  await addition(ours)();
  await sleep(SETTLE_MS);
  const seen = await interleave(40, {
    ours: afterPause(addition(ours)),
    bare: afterPause(async () => check((await bare(ADDITION)) === '2\n', 'bare')),
  });
  const over = percentile(seen.ours) - percentile(seen.bare);
  const work = `\`${ADDITION}\` a second after the last`;
  return [
    row(work, seen.ours, 'The bare loop, with no MCP', seen.bare, undefined),
    row(`${work}: the time over the bare loop`, [over], 'A fixed bound', [4], { times: 1 }),
  ];
}

async function unsandboxed(): Promise<Trial> {
  const program = join(await peersPython(), 'mcp-python-interpreter');
  const peer = await connect(program, ['--dir', folderWith()], process.env as Env);
  return async () => check((await peer.call('run_python_code', { code: ADDITION })).text.includes('2'), 'peer');
}

export async function cluttered(): Promise<Row[]> {
  const ours = await pymcp();
  await ours.call('execute_python', {
    session: 'many',
    code: "import os\nfor n in range(10_000): os.makedirs(f'{n % 100}', exist_ok=True); open(f'{n % 100}/{n}', 'w').write(str(n))",
  });
  const seen = await interleave(15, {
    empty: [addition(ours), BURST],
    many: [addition(ours, { session: 'many' }), BURST],
  });
  return [row('Warm `print(1+1)` among 10,000 files', seen.many, 'In an empty workspace', seen.empty, { times: 1.2 })];
}

export async function launcher(): Promise<Row[]> {
  const installation = benchInstallation();
  await startLauncher(installation);
  const [direct, relayed] = [await pymcp(), await pymcp(throughLauncher(installation), installation)];
  // Until the pools have filled again.
  await Promise.all([addition(direct)(), addition(relayed)(), sleep(15_000)]);
  const seen = await interleave(40, { direct: [addition(direct), BURST], relayed: [addition(relayed), BURST] });
  const work = 'Warm `print(1+1)` through the launcher';
  return [row(work, seen.relayed, 'With the engine used directly', seen.direct, { times: 1.1 })];
}

async function llmSandbox(python: string, env: NodeJS.ProcessEnv): Promise<Trial> {
  const args = [packagePath('bench/peers/llm_sandbox_calls.py'), IMAGE, (await engine()).runtime];
  const child = spawn(python, args, { env, stdio: ['pipe', 'pipe', 'inherit'] });
  atEnd(() => once(child.stdin.end() && child, 'exit'));
  return async () => {
    child.stdin.write('\n');
    const [answer] = await once(child.stdout, 'data');
    check(answer.toString().trim() === '2', answer.toString());
  };
}

export async function forks(): Promise<Row[]> {
  const [ours, bare] = [await pymcp(), await idleBare()];
  const fork = `import os\nos.waitpid(os.fork() or ${ADDITION} or os.sys.stdout.flush() or os._exit(0), 0)`;
  const tried = await interleave(40, { dry: addition(ours, { dry_run: true }), fork: addition(ours, { code: fork }) });
  const fresh = await interleave(10, {
    ours: async () => (
      await sleep(1000), timed(() => ours.call('execute_python', { code: 'print(1)', mode: 'subprocess' }))
    ),
    exec: async () => (await sleep(1000), timed(() => dockerExec(bare, 'python3', '-c', 'print(1)'))),
  });
  return [
    row('A dry run of `print(1+1)`', tried.dry, 'A call that runs it in a bare fork', tried.fork, { times: 3 }),
    row('`mode: subprocess`, a second after the last', fresh.ours, '`docker exec python3 -c`', fresh.exec, {
      faster: 3,
    }),
  ];
}
