import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';
import { namesIn, writeWhole } from '../base/files.ts';
import { packagePath } from '../base/package.ts';
import { sha256 } from '../base/text.ts';
import { uint32 } from './frames.ts';

// Reads the guest from stdin, as JSON source or marshalled bytecode. If no server sends it, the alarm ends the container.
const BOOT = `
import os, sys, _signal
if sys.version_info < (3, 10): sys.exit("pymcp needs CPython 3.10 or later, and this image has " + sys.version.split()[0])
_signal.signal(14, lambda *_: os._exit(1)); _signal.alarm(60)
def take(size):
    data = bytearray(size)
    while size: size -= os.readv(0, [memoryview(data)[-size:]]) or os._exit(0)
    return data
data = take(int.from_bytes(take(4), "big")); _signal.alarm(0)
import marshal
files = __import__("json").loads(data) if data[:2] == b'{"' else marshal.loads(data)
loader = {"__name__": "_pymcp.loader"}; code = files["loader.py"]; del data
exec(code if isinstance(code, str) else marshal.loads(code), loader)
loader["start"](files, "supervisor.main")
`;

/** -I -S keep the workspace's and the image's modules out of the supervisor. -X makes its bytecode smaller. */
export const guestCommand = ['python3', '-I', '-S', '-X', 'no_debug_ranges', '-c', BOOT];

const KEPT_BUILDS = 8;

/** The guest as it is sent at each start. Compiling it would take a third of the start, so bytecode is kept by image. */
export class GuestCode {
  readonly #folder: string;
  readonly #source: Buffer;
  readonly #version: string;
  readonly #compiled = new Map<string, Buffer>();

  constructor(stateDir: string) {
    const root = packagePath('src/guest');
    const names = readdirSync(root, { recursive: true, encoding: 'utf8' }).filter((name) => name.endsWith('.py'));
    const files = names.sort().map((name) => [name.replaceAll(sep, '/'), readFileSync(join(root, name), 'utf8')]);
    this.#folder = join(stateDir, 'cache', 'guest');
    this.#source = Buffer.from(JSON.stringify(Object.fromEntries(files)));
    this.#version = sha256(this.#source);
  }

  forImage(imageId: string): { payload: Buffer; compiled: boolean } {
    const compiled = this.#compiled.get(imageId) ?? this.#load(imageId);
    const code = compiled ?? this.#source;
    return { payload: Buffer.concat([uint32(code.length), code]), compiled: compiled !== undefined };
  }

  /** Only for bytecode from a sandbox that has run no user code. */
  keep(imageId: string, bytecode: Buffer): void {
    this.#compiled.set(imageId, bytecode);
    try {
      writeWhole(this.#path(imageId), Buffer.concat([Buffer.from(sha256(bytecode)), bytecode]));
      const kept = namesIn(this.#folder).map((name) => join(this.#folder, name));
      for (const old of kept.sort((a, b) => statSync(b).mtimeMs - statSync(a).mtimeMs).slice(KEPT_BUILDS)) rmSync(old);
    } catch {
      // It is only a cache.
    }
  }

  #load(imageId: string): Buffer | undefined {
    try {
      const stored = readFileSync(this.#path(imageId));
      const bytecode = stored.subarray(64);
      if (stored.toString('latin1', 0, 64) !== sha256(bytecode)) return undefined;
      this.#compiled.set(imageId, bytecode);
      return bytecode;
    } catch {
      return undefined;
    }
  }

  #path(imageId: string): string {
    return join(this.#folder, sha256(imageId + this.#version).slice(0, 32));
  }
}
