// Sets up and runs `npm test` on Debian sid's Docker and containerd, with the image store that Docker 29 has by default.
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { cleanUp } from '../support/cleanup.ts';
import { PROPER_FLAGS, SecondEngine } from '../support/second-engine.ts';
import { fromDebian } from '../support/tools.ts';

const tree = await fromDebian('sid', 'newest-docker', ['docker.io', 'containerd']);
try {
  const { address, docker } = await SecondEngine.start({
    command: ['env', `PATH=${join(tree, 'usr/bin')}:${join(tree, 'usr/sbin')}:/usr/sbin:/usr/bin`, 'dockerd'],
    runtimes: { runsc: PROPER_FLAGS },
    config: { features: { 'containerd-snapshotter': true } },
  });
  const { ServerVersion, DriverStatus } = await docker.info();
  console.error(`Docker ${ServerVersion}, ${DriverStatus.flat().join(' ')}`);
  const env = { ...process.env, PYMCP_DOCKER_HOST: address, PYMCP_RUNTIME: 'runsc' };
  const { status } = spawnSync('npm', ['test', '--', ...process.argv.slice(2)], { env, stdio: ['ignore', 1, 2] });
  process.exitCode = status ?? 1;
} finally {
  await cleanUp();
}
