import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { StdioClientTransport as OlderStdioTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { stringify } from 'yaml';
import { randomName } from '../../src/base/files.ts';
import { packagePath } from '../../src/base/package.ts';
import { auditFiles, auditFolder } from '../../src/telemetry/audit-files.ts';
import { Agent, type ClientOptions, type Fields } from './agent.ts';
import { atEnd, folderWith } from './cleanup.ts';
import { removeClaimsOf } from './cluster.ts';
import { removeAllOf } from './engine.ts';
import { type Finished, finished } from './finished.ts';

export type Env = Record<string, string>;

export interface StdioServer {
  agent: Agent;
  pid: number;
  stderr: () => string;
  /** Resolves when the process has ended. */
  ended: Promise<void>;
}

export const PYMCP = packagePath('bin/pymcp.js');
// These say where sandboxes run. The developer's other settings must not reach a test.
const INHERITED = /^PYMCP_(RUNTIME|DOCKER_HOST|BACKEND|KUBERNETES_\w+|INDEX_URL)$/;

// As for users, a session comes from the pool, with work done ahead. All of the default work would double the suite's time.
const POOL = { PYMCP_POOL_SIZE: '1', PYMCP_PRELOAD: 'numpy' };
/** For a test that counts containers or volumes. */
export const NO_POOL: Env = { PYMCP_POOL_SIZE: '0' };

/** Hides what this machine's pip and uv are told. */
export const NO_HOST_SETTINGS: Env = Object.fromEntries(
  Object.keys(process.env)
    .filter((name) => /^(PIP|UV)_|_proxy$|^PYMCP_INDEX/i.test(name))
    .map((name) => [name, '']),
);

/** A state folder of its own, and the servers and commands that use it. */
export class Installation {
  readonly id = `test-${randomName(6)}`;
  readonly folder = folderWith();
  readonly stateDir = join(this.folder, 'state');
  readonly env: Env;

  constructor(env: Env = {}, policy?: Fields) {
    const host = Object.entries(process.env).filter(([name]) => INHERITED.test(name) || !/^(PYMCP|MCP)_/.test(name));
    const own = { PYMCP_STATE_DIR: this.stateDir, PYMCP_INSTALLATION: this.id, ...POOL };
    this.env = { ...(Object.fromEntries(host) as Env), ...own, ...env };
    if (policy) {
      this.env.PYMCP_POLICY = join(this.folder, 'policy.yaml');
      writeFileSync(this.env.PYMCP_POLICY, stringify(policy));
    }
    atEnd(() => (this.env.PYMCP_BACKEND === 'kubernetes' ? removeClaimsOf(this.id) : removeAllOf(this.id)));
  }

  async start(options: ClientOptions & { args?: string[]; env?: Env } = {}): Promise<StdioServer> {
    const transport = new (options.era === 'older' ? OlderStdioTransport : StdioClientTransport)({
      command: process.execPath,
      args: [PYMCP, 'serve', ...(options.args ?? [])],
      env: { ...this.env, ...options.env },
      cwd: this.folder,
      stderr: 'pipe',
    });
    let stderr = '';
    transport.stderr?.on('data', (chunk: Buffer) => (stderr += chunk.toString()));
    const agent = await Agent.over(transport, options);
    const ended = new Promise<void>((resolve) => (agent.client.onclose = resolve));
    return { agent, pid: transport.pid as number, stderr: () => stderr, ended };
  }

  async serve(options?: Parameters<Installation['start']>[0]): Promise<Agent> {
    return (await this.start(options)).agent;
  }

  spawn(args: string[], env: Env = {}): ChildProcessWithoutNullStreams {
    return this.#spawn(process.execPath, [PYMCP, ...args], env);
  }

  spawnOnTerminal(args: string[]): ChildProcessWithoutNullStreams {
    const quoted = [process.execPath, PYMCP, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
    return this.#spawn('script', ['-qec', quoted.join(' '), '/dev/null'], {});
  }

  #spawn(program: string, args: string[], env: Env): ChildProcessWithoutNullStreams {
    const child = spawn(program, args, { env: { ...this.env, ...env }, cwd: this.folder });
    const exited = once(child, 'exit');
    child.stdin.on('error', () => {});
    atEnd(() => child.kill() && exited);
    return child;
  }

  pymcp(args: string[], options: { input?: string | Buffer; env?: Env } = {}): Promise<Finished> {
    const child = this.spawn(args, options.env);
    child.stdin.end(options.input);
    return finished(child);
  }

  audit(): Fields[] {
    const folder = auditFolder(this.stateDir);
    const lines = auditFiles(folder).flatMap((name) => readFileSync(join(folder, name), 'utf8').split('\n'));
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }
}

/** A server on stdio, with a state folder of its own. */
export function serve(env?: Env, policy?: Fields): Promise<Agent> {
  return new Installation(env, policy).serve();
}
