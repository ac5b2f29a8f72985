// Fetches what a one-node cluster needs, starts one, and runs the tests in it, or else the command that is given.
import { spawnSync } from 'node:child_process';
import { createWriteStream } from 'node:fs';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { packagePath } from '../../src/base/package.ts';
import { cleanUp, folderWith } from '../support/cleanup.ts';
import { engine } from '../support/engine.ts';
import { buildStack, debianImage } from '../support/images.ts';
import { cached, pythonWith, run } from '../support/programs.ts';
import { fromConda, fromDebian } from '../support/tools.ts';

const { docker, info } = await engine();
const folder = folderWith();

console.error('Fetching Kubernetes and containerd, and building gVisor and the server image.');
const kubernetes = await fromConda('kubernetes', [
  'kubernetes-server',
  'kubernetes-node',
  'kubernetes-client',
  'etcd',
  'cni-plugins',
]);
const containerd = await fromDebian('trixie', 'containerd', ['containerd']);
for (const part of ['runsc', 'shim']) await run('bash', [packagePath('scripts/build-gvisor.sh'), part]);
// The cluster has no way out, so it gets an index of its own with the packages that the tests import.
const wheels = await cached('http-clients', async (target) => {
  const pip = join(await pythonWith('pip', ['pip']), 'pip');
  await run(pip, ['download', '-q', '--only-binary=:all:', '--python-version=3.13', '-d', target, 'requests', 'httpx']);
});
await buildStack('server');
const pause = await docker.createContainer({ Image: await debianImage(), Cmd: ['/usr/bin/sleep', 'infinity'] });
await pause.commit({ repo: 'pymcp-test', tag: 'pause' });
await pause.remove();
for (const image of ['pymcp-python:latest', 'pymcp-server:latest', 'pymcp-test:pause']) {
  await pipeline(await docker.getImage(image).get(), createWriteStream(join(folder, `${image}.tar`)));
}

const env = {
  ...process.env,
  PATH: [packagePath('.cache/gvisor'), join(containerd, 'usr/bin'), process.env.PATH, kubernetes, '/usr/sbin'].join(
    ':',
  ),
  CNI_PLUGINS: join(dirname(kubernetes), 'lib/cni'),
  OLD_RUNSC: info.Runtimes?.runsc?.path,
  IMAGES: folder,
  WHEELS: wheels,
};
// One after the other, since the second restarts the API server.
const tests = 'npx vitest run --project on-kubernetes --maxWorkers 2 && npx vitest run --project kubernetes';
const command = process.argv.length > 2 ? process.argv.slice(2) : ['sh', '-c', tests];
const { status } = spawnSync('bash', [packagePath('test/kubernetes/cluster.sh'), ...command], {
  env,
  stdio: 'inherit',
});
await cleanUp();
process.exitCode = status ?? 1;
