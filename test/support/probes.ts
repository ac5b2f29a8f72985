import type { Agent, Fields } from './agent.ts';

/** The command lines of the sandbox's processes, and `zombie` for each that has not been reaped. */
export function processesIn(agent: Agent): Promise<string[]> {
  return agent.value(
    `
import os
def describe(pid):
    try:
        return 'zombie' if ') Z ' in open(f'/proc/{pid}/stat').read() else open(f'/proc/{pid}/cmdline').read().replace('\\0', ' ').strip()[:40]
    except OSError:
        return ''
[describe(pid) for pid in os.listdir('/proc') if pid.isdigit()]`,
    { mode: 'subprocess' },
  );
}

export async function exists(agent: Agent, path: string): Promise<boolean> {
  return (await agent.call('read_file', { path, encoding: 'base64', max_bytes: 1 })).error?.code !== 'not_found';
}

/** One hash of every name, mode, link and byte below a folder. */
export function fingerprint(agent: Agent, root = '/workspace'): Promise<string> {
  const code = `
import hashlib, os, stat
total = hashlib.sha256()
for folder, folders, files in os.walk(root):
    folders[:] = sorted(set(folders) - {'.pymcp'})
    for path in (f'{folder}/{name}' for name in sorted(folders + files)):
        mode = os.lstat(path).st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else open(path, 'rb').read() if stat.S_ISREG(mode) else None
        total.update(repr((path, mode, content)).encode())
total.hexdigest()`;
  return agent.value(code, { mode: 'subprocess', globals: { root } });
}

/** The width and height of a picture in a result. */
export function sizeOf(agent: Agent, { data }: Fields): Promise<number[]> {
  const code = 'import base64, io, PIL.Image; PIL.Image.open(io.BytesIO(base64.b64decode(data))).size';
  return agent.value(code, { globals: { data } });
}
