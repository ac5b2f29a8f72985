import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { packagePath } from '../src/base/package.ts';
import { atEnd, folderWith } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import { startLauncher, throughLauncher } from '../test/support/launcher.ts';
import { dockerExec, IMAGE, idleBare } from './bare.ts';
import { ADDITION, addition, connect, pymcp } from './client.ts';
import { benchInstallation } from './installation.ts';
import { check, interleave, percentile, type Row, row, type Trial, timed } from './measure.ts';
import { peersPython } from './work/sides.ts';

const BURST = 200;

export async function warm(): Promise<Row[]> {
  const env = { ...process.env, DOCKER_HOST: (await engine()).address };
  const [ours, bare] = [await pymcp(), await idleBare()];
  const floor = await connect(process.execPath, [packagePath('bench/peers/floor.js'), bare.id], env);
  const peers = await peersPython();
  const open = await connect(join(peers, 'mcp-python-interpreter'), ['--dir', folderWith()], env);
  const seen = await interleave(15, {
    exec: () => dockerExec(bare, 'python3', '-c', ADDITION),
    llm: await llmSandbox(join(peers, 'python'), env),
    floor: [async () => check((await floor.call('run', { code: ADDITION })).text === '2\n', 'floor'), BURST],
    ours: [addition(ours), BURST],
    open: [
      async () => check((await open.call('run_python_code', { code: ADDITION })).text.includes('2'), 'peer'),
      BURST,
    ],
  });
  const work = 'Warm `print(1+1)`';
  return [
    row(work, seen.ours, 'An MCP tool with a bare Python loop over attach', seen.floor, { times: 2 }),
    row(work, seen.ours, 'mcp-python-interpreter 1.2.3, with no sandbox', seen.open, { faster: 1.5 }),
    row(work, seen.ours, 'llm-sandbox 0.3.46, in an open session', seen.llm, { faster: 140 }),
    row(work, seen.ours, '`docker exec python3 -c`', seen.exec, { faster: 30 }),
    row(`${work}, 99th percentile`, [percentile(seen.ours, 0.99)], 'Its own median', seen.ours, { times: 5 }),
  ];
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
