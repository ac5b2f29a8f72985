// Takes a clone to a working sandbox: npm packages, build, engine, runsc, image. It needs nothing but Node.
// Each step is skipped if it has been done, and is safe to interrupt.
import '../bin/require-node.js';
import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));

const STAMP = 'node_modules/.pymcp-lock';
const lock = createHash('sha256').update(readFileSync('package-lock.json')).digest('hex');

if (!existsSync(STAMP) || readFileSync(STAMP, 'utf8') !== lock) {
  step('installing npm packages', 'npm', 'ci', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
  writeFileSync(STAMP, lock);
}
step('building', 'npm', 'run', '--silent', 'build');
// A person is asked before anything is installed as root. A script has nobody to answer.
const consent = process.stdin.isTTY ? [] : ['--yes'];
step('checking the engine and the image', process.execPath, 'bin/pymcp.js', 'setup', ...consent);

function step(what, program, ...args) {
  console.error(`pymcp: ${what}`);
  const shell = process.platform === 'win32' && program === 'npm';
  const { status } = spawnSync(program, args, { stdio: ['inherit', 2, 2], shell });
  if (status !== 0) process.exit(status || 1);
}
