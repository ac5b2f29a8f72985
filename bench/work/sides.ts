import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { PassThrough, type Readable, type Writable } from 'node:stream';
import { packagePath } from '../../src/base/package.ts';
import { atEnd } from '../../test/support/cleanup.ts';
import { engine } from '../../test/support/engine.ts';
import { cached, pythonWith, run } from '../../test/support/programs.ts';
import { BARE_ENV, createBare, IMAGE, startAttached } from '../bare.ts';
import { pymcp } from '../client.ts';
import { DEFAULT_POOL } from '../installation.ts';
import { check } from '../measure.ts';
import { EXTRAS } from './workloads.ts';

/** Runs code, and gives what it printed. */
export type Side = ((code: string) => Promise<string>) & { close: () => Promise<unknown> };

const LOOP = packagePath('bench/peers/loop.py');
const WORKSPACE = { Type: 'volume' as const, Source: '', Target: '/workspace' };

export function peersPython(): Promise<string> {
  return pythonWith('peers', ['mcp<2', 'mcp-python-interpreter==1.2.3', 'llm-sandbox[docker]==0.3.46']);
}

/** With bytecode for the image's Python, as an install there would have. */
function extras(): Promise<string> {
  return cached('extras', async (folder) => {
    const pip = join(await pythonWith('pip', ['pip']), 'pip');
    const target = ['--only-binary=:all:', '--python-version=3.13', '--no-compile', '--target', folder];
    await run(pip, ['install', '-q', ...target, 'ipykernel', 'pytest', 'toolz==1.0.0']);
    const compile = `import compileall; compileall.compile_dir('${EXTRAS}', quiet=2)`;
    const container = await createBare(compile, { Binds: [`${folder}:${EXTRAS}`] });
    await container.start();
    await container.wait();
  });
}

/** As it comes: the default policy, and the pool. */
export async function ours(runtime: string): Promise<Side> {
  const peer = await pymcp({ ...DEFAULT_POOL, PYMCP_RUNTIME: runtime, PYMCP_SHARES: await extras() });
  const side = async (code: string): Promise<string> => {
    const result = await peer.call('execute_python', { code, confirm: true });
    check(result.status === 'ok', result);
    return result.stdout;
  };
  return Object.assign(side, { close: peer.close });
}

export async function inContainer(kind: 'bare' | 'jupyter', Runtime: string): Promise<Side> {
  const prepare = `import os, sys; os.chdir('/workspace'); sys.argv[1:] = ['${kind}']`;
  const path = kind === 'jupyter' ? `os.environ['PYTHONPATH'] = '${EXTRAS}'; sys.path.append('${EXTRAS}')` : '';
  const host = { Runtime, Mounts: [WORKSPACE], Binds: [`${await extras()}:${EXTRAS}:ro`] };
  const container = await createBare([prepare, path, readFileSync(LOOP, 'utf8')].join('\n'), host);
  const [stream, output] = [await startAttached(container), new PassThrough()];
  container.modem.demuxStream(stream, output, process.stderr);
  stream.on('end', () => output.end());
  return overLines(stream, output, () => container.remove({ force: true, v: true }));
}

export async function llmSandbox(runtime: string): Promise<Side> {
  const runtime_configs = {
    runtime,
    network_mode: 'none',
    security_opt: ['seccomp=unconfined'],
    working_dir: '/workspace',
    mounts: [WORKSPACE, { Type: 'bind', Source: await extras(), Target: EXTRAS, ReadOnly: true }],
    environment: Object.fromEntries([...BARE_ENV, `PYTHONPATH=${EXTRAS}`].map((pair) => pair.split('='))),
  };
  const settings = JSON.stringify({ image: IMAGE, workdir: '/workspace', runtime_configs });
  const child = spawn(join(await peersPython(), 'python'), [LOOP, 'llm_sandbox', settings], {
    env: { ...process.env, DOCKER_HOST: (await engine()).address },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  const exited = once(child, 'exit');
  const close = () => (child.stdin.end(), exited);
  atEnd(close);
  return overLines(child.stdin, child.stdout, close);
}

function overLines(input: Writable, output: Readable, close: Side['close']): Side {
  const lines = createInterface({ input: output })[Symbol.asyncIterator]();
  const side = async (code: string): Promise<string> => {
    input.write(`${JSON.stringify(code)}\n`);
    const { value, done } = await lines.next();
    check(!done, code);
    return JSON.parse(value);
  };
  return Object.assign(side, { close });
}
