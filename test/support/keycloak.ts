import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, vi } from 'vitest';
import { atEnd, folderWith } from './cleanup.ts';
import { cached, run } from './programs.ts';
import { freePort } from './servers.ts';
import { fromConda } from './tools.ts';

const VERSION = '26.5.6';

/** Keycloak on loopback, with this realm, until the end of the file. Gives the realm's issuer. */
export async function startKeycloak(realm: { realm: string }): Promise<string> {
  const tools = await fromConda('java', ['openjdk=21', 'maven']);
  const env = { ...process.env, PATH: `${tools}:${process.env.PATH}`, JAVA_HOME: join(tools, '../lib/jvm') };
  const archives = await cached('keycloak', (folder) => {
    // Maven takes its repository from the machine's settings. conda-forge's Java has roots of its own, so the machine's come first.
    const artifact = `-Dartifact=org.keycloak:keycloak-quarkus-dist:${VERSION}:tar.gz`;
    const script = 'if command -v mvn >/dev/null; then mvn "$@"; else PATH="$0:$PATH" mvn "$@"; fi';
    return run('sh', ['-c', script, tools, '-q', '-B', 'dependency:copy', artifact, `-DoutputDirectory=${folder}`], {
      cwd: folderWith(),
    });
  });
  const [home, port] = [folderWith(), await freePort()];
  await run('tar', [
    '-xf',
    join(archives, `keycloak-quarkus-dist-${VERSION}.tar.gz`),
    '--strip-components=1',
    '-C',
    home,
  ]);
  mkdirSync(join(home, 'data/import'), { recursive: true });
  writeFileSync(join(home, `data/import/${realm.realm}-realm.json`), JSON.stringify(realm));
  const args = ['start-dev', '--import-realm', '--http-host=127.0.0.1', `--http-port=${port}`];
  const child = spawn(join(home, 'bin/kc.sh'), args, { env, stdio: ['ignore', 'pipe', 'inherit'] });
  const exited = once(child, 'exit');
  atEnd(() => child.kill() && exited);
  let log = '';
  child.stdout.on('data', (chunk: Buffer) => (log += chunk.toString()));
  await vi.waitFor(() => expect(log).toMatch(/Listening on|ERROR/), { timeout: 600_000, interval: 500 });
  expect(log).toContain('Listening on');
  return `http://127.0.0.1:${port}/realms/${realm.realm}`;
}
