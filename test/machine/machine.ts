import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Agent } from '../support/agent.ts';
import { atEnd, folderWith } from '../support/cleanup.ts';
import { type Finished, finished } from '../support/finished.ts';
import { freePort } from '../support/servers.ts';
import { makeDisk, PASSWORD } from './disk.ts';

export type User = 'root' | 'ann' | 'bob';

const BOOT_MS = 600_000;

/** Debian 13 under QEMU, reached by ssh. Unless it is `online`, it can connect to nothing. */
export class Machine {
  readonly #folder: string;
  readonly #port: number;
  readonly #online: boolean;
  #qemu: ChildProcess | undefined;

  private constructor(folder: string, port: number, online: boolean) {
    this.#online = online;
    this.#folder = folder;
    this.#port = port;
  }

  static async boot(files: string, { online = false } = {}): Promise<Machine> {
    const [folder, port] = [folderWith(), await freePort()];
    await makeDisk(folder, files);
    const machine = new Machine(folder, port, online);
    await machine.#switchOn();
    return machine;
  }

  /** All that its kernel has not yet written is lost. */
  async cutPower(): Promise<void> {
    if (this.#qemu?.kill('SIGKILL')) await once(this.#qemu, 'exit');
    await this.#switchOn();
  }

  async #switchOn(): Promise<void> {
    const [folder, port, online] = [this.#folder, this.#port, this.#online];
    const options = `-accel tcg,thread=multi -cpu max -smp 2 -m 4096 -display none -serial file:console
      -kernel kernel -initrd initrd -drive file=disk,format=raw,if=virtio,cache=unsafe -device virtio-rng-pci
      -nic user,model=virtio-net-pci,ipv6=off,restrict=${online ? 'off' : 'on'},hostfwd=tcp:127.0.0.1:${port}-:22`;
    const kernel = 'root=/dev/vda rw console=ttyS0 quiet mitigations=off';
    const qemu = spawn('qemu-system-x86_64', [...options.split(/\s+/), '-append', kernel], {
      cwd: folder,
      stdio: ['ignore', 'inherit', 'inherit'],
    });
    atEnd(() => qemu.kill() && once(qemu, 'exit'));
    this.#qemu = qemu;
    await this.#bootOtherThan('');
  }

  async reboot(): Promise<void> {
    const boot = await this.must('root', 'cat /proc/sys/kernel/random/boot_id');
    await this.sh('root', 'systemctl reboot');
    await this.#bootOtherThan(boot);
  }

  sh(user: User, command: string): Promise<Finished> {
    const child = spawn('ssh', this.#ssh(user, command));
    child.stdin.end();
    return finished(child);
  }

  async must(user: User, command: string): Promise<string> {
    const { code, stdout, stderr } = await this.sh(user, command);
    // That is ssh's own failure.
    const kernel = code === 255 ? this.#console() : '';
    if (code !== 0) throw new Error(`\`${command}\` gave ${code}:\n${stdout}\n${stderr}${kernel}`);
    return stdout;
  }

  /** Gives `answer` to each question, and the password to sudo. `stdout` is all that the terminal showed. */
  onTerminal(user: User, command: string, answer = 'y'): Promise<Finished> {
    const child = spawn('ssh', ['-tt', ...this.#ssh(user, command)]);
    child.stdout.on('data', (chunk: Buffer) => {
      process.stderr.write(chunk);
      if (chunk.includes('[y/N]')) child.stdin.write(`${answer}\n`);
      if (chunk.includes('password for')) child.stdin.write(`${PASSWORD}\n`);
    });
    return finished(child);
  }

  /** A client of the stdio server that this command starts. */
  serve(user: User, command: string): Promise<Agent> {
    return Agent.over(new StdioClientTransport({ command: 'ssh', args: this.#ssh(user, command) }), { era: 'older' });
  }

  #ssh(user: User, command: string): string[] {
    const options =
      'StrictHostKeyChecking=no UserKnownHostsFile=/dev/null LogLevel=ERROR BatchMode=yes ConnectTimeout=30 ServerAliveInterval=40';
    const flags = options.split(' ').flatMap((option) => ['-o', option]);
    const login = ['-i', join(this.#folder, 'key'), '-p', `${this.#port}`, `${user}@127.0.0.1`];
    return ['-F', '/dev/null', ...flags, ...login, command];
  }

  async #bootOtherThan(earlier: string): Promise<void> {
    for (const deadline = Date.now() + BOOT_MS; Date.now() < deadline; await sleep(3000)) {
      const ready = 'systemctl is-active -q docker && cat /proc/sys/kernel/random/boot_id';
      const { code, stdout } = await this.sh('root', ready);
      if (code === 0 && stdout !== earlier) return;
    }
    throw new Error(`The machine did not boot:\n${this.#console()}`);
  }

  #console(): string {
    return readFileSync(join(this.#folder, 'console'), 'utf8').slice(-3000);
  }
}
