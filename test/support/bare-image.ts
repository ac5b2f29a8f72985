import { spawn } from 'node:child_process';
import { join } from 'node:path';
import { loadSettings } from '../../src/policy/settings.ts';
import { Builder } from '../../src/setup/builder.ts';
import { folderWith } from './cleanup.ts';
import { engine } from './engine.ts';
import { condaInstall } from './programs.ts';

/** Debian with conda-forge's build of that CPython, its pip, and nothing else. It is made once. */
export async function bareImage(version: string): Promise<string> {
  const { docker } = await engine();
  const builder = new Builder(docker, await loadSettings(process.env), async () => {});
  const image = { repo: 'pymcp-test-bare', tag: version };
  if (!(await builder.inspect(`${image.repo}:${image.tag}`))) {
    const folder = folderWith();
    await condaInstall(join(folder, 'python'), [`python=${version}`, 'pip']);
    const container = await docker.createContainer({ Image: await builder.debianBase(), Cmd: ['python3'] });
    await container.putArchive(spawn('tar', ['-C', folder, '-c', 'python']).stdout, { path: '/opt' });
    await container.commit({ ...image, changes: 'ENV PATH=/opt/python/bin:/usr/bin:/bin' });
    await container.remove();
  }
  return `${image.repo}:${image.tag}`;
}
