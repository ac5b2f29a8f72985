import { type ChildProcess, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import Docker from 'dockerode';
import { randomName } from '../../src/base/files.ts';
import { packagePath } from '../../src/base/package.ts';
import { follow } from '../../src/setup/builder.ts';
import { atEnd } from './cleanup.ts';
import { engine } from './engine.ts';
import { run } from './programs.ts';

export interface EngineOptions {
  /** Flags for the runsc under test, by the runtime's name. */
  runtimes?: Record<string, string[]>;
  images?: string[];
  /** The command that runs dockerd, if it is not this machine's own. */
  command?: string[];
  config?: object;
}

export const PROPER_FLAGS = ['--oci-seccomp', '--network=none'];

/** An engine that a test may break or restart. It needs root, and shares no bridge or namespace with the machine's own. */
export class SecondEngine {
  // Short, as containerd's socket lies deep in it.
  readonly folder = mkdtempSync('/var/tmp/pe-');
  readonly address = `unix://${this.folder}/docker.sock`;
  readonly docker = new Docker({ socketPath: `${this.folder}/docker.sock` });
  readonly #name = `pe-${randomName(4)}`;
  readonly #command: string[];
  #process: ChildProcess | undefined;

  private constructor(command: string[]) {
    this.#command = command;
  }

  static async start({
    runtimes = {},
    images = [],
    command = ['dockerd'],
    config,
  }: EngineOptions): Promise<SecondEngine> {
    const second = new SecondEngine(command);
    const { folder } = second;
    const first = await engine();
    const path = first.info.Runtimes?.[first.runtime]?.path;
    const settings = {
      hosts: [second.address],
      'data-root': `${folder}/data`,
      'exec-root': `${folder}/run`,
      pidfile: `${folder}/pid`,
      'containerd-namespace': second.#name,
      bridge: second.#name,
      iptables: false,
      ip6tables: false,
      'ip-forward': false,
      'ip-masq': false,
      runtimes: Object.fromEntries(
        Object.entries(runtimes).map(([name, runtimeArgs]) => [name, { path, runtimeArgs }]),
      ),
      ...config,
    };
    writeFileSync(`${folder}/daemon.json`, JSON.stringify(settings));
    atEnd(async () => {
      await second.stop();
      // Sandboxes that start at once can mount one path several times.
      const mounts =
        readFileSync('/proc/self/mounts', 'utf8').match(new RegExp(`(?<=^\\S+ )${folder}/\\S+`, 'gm')) ?? [];
      spawnSync('umount', ['-l', ...mounts.toReversed()], { stdio: 'ignore' });
      rmSync(folder, { recursive: true, force: true });
    });
    await second.run();
    for (const image of images)
      await follow(await second.docker.loadImage(await first.docker.getImage(image).get(), { quiet: true }));
    return second;
  }

  async run(): Promise<void> {
    const [program = '', ...args] = this.#command;
    const log = openSync(`${this.folder}/log`, 'a');
    const env = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };
    const flags = ['--config-file', `${this.folder}/daemon.json`, `--containerd-plugins-namespace=${this.#name}-p`];
    const bridge = (action: string) => run('bash', [packagePath('scripts/engine.sh'), 'bridge', action, this.#name]);
    await bridge('add');
    this.#process = spawn(program, [...args, ...flags], {
      stdio: ['ignore', log, log],
      env,
    });
    while (this.#process.exitCode === null && !(await this.docker.ping().catch(() => false))) await sleep(100);
    await bridge('delete');
    if (this.#process.exitCode !== null)
      throw new Error(`dockerd ended:\n${readFileSync(`${this.folder}/log`, 'utf8').slice(-2000)}`);
  }

  async stop(): Promise<void> {
    if (this.#process?.exitCode === null && this.#process.kill()) await once(this.#process, 'exit');
  }
}
