import { join } from 'node:path';
import { loadSettings } from '../../src/policy/settings.ts';
import { hostFiles } from '../../src/setup/build-context.ts';
import { Builder } from '../../src/setup/builder.ts';
import { Consent } from '../../src/setup/consent.ts';
import { folderWith } from './cleanup.ts';
import { engine } from './engine.ts';
import { condaInstall, run } from './programs.ts';
import { copyOfCheckout, fromConda, tarOf } from './tools.ts';

async function builder(): Promise<Builder> {
  return new Builder((await engine()).docker, await loadSettings(process.env), new Consent(true));
}

export async function debianImage(): Promise<string> {
  return (await builder()).debianBase();
}

/** Debian with conda-forge's builds of these packages on its PATH. It is made once. */
async function debianWith(tag: string, packages: string[]): Promise<string> {
  const images = await builder();
  const repo = 'pymcp-test';
  if (!(await images.inspect(`${repo}:${tag}`))) {
    const folder = folderWith();
    await condaInstall(join(folder, 'conda'), packages);
    const container = await images.docker.createContainer({ Image: await debianImage(), Cmd: ['sh'] });
    await container.putArchive(tarOf(folder, 'conda'), { path: '/opt' });
    await container.commit({ repo, tag, changes: 'ENV PATH=/opt/conda/bin:/usr/local/bin:/usr/sbin:/usr/bin:/bin' });
    await container.remove();
  }
  return `${repo}:${tag}`;
}

/** That CPython, its pip, and nothing else. */
export function bareImage(version: string): Promise<string> {
  return debianWith(`python-${version}`, [`python=${version}`, 'pip']);
}

/** As a Python that was built on a machine without SQLite's headers. */
export async function imageWithoutSqlite(): Promise<string> {
  const container = await (await engine()).docker.createContainer({ Image: await bareImage('3.14'), Cmd: ['sh'] });
  // This folder comes before that of the compiled modules.
  const stub = folderWith({ '_sqlite3.py': 'raise ModuleNotFoundError("No module named \'_sqlite3\'")' });
  await container.putArchive(tarOf(stub, '_sqlite3.py'), { path: '/opt/conda/lib/python3.14' });
  await container.commit({ repo: 'pymcp-test', tag: 'no-sqlite' });
  await container.remove();
  return 'pymcp-test:no-sqlite';
}

export async function composeProgram(): Promise<string> {
  return join(await fromConda('compose', ['docker-compose=2']), 'docker-compose');
}

/** `docker compose build`, with this machine's network settings, on base images that need no registry. */
export async function buildStack(...services: string[]): Promise<void> {
  const files = hostFiles(await loadSettings(process.env));
  files['variables.sh'] += `export NPM_CONFIG_REGISTRY='${(await run('npm', ['config', 'get', 'registry'])).trim()}'\n`;
  const cwd = folderWith(
    Object.fromEntries(Object.entries(files).map(([name, text]) => [`images/host/${name}`, text])),
  );
  await copyOfCheckout(cwd);
  const bases = {
    PYMCP_DEBIAN_IMAGE: await debianImage(),
    PYMCP_NODE_IMAGE: await debianWith('node-24', ['nodejs=24']),
  };
  const env = {
    ...process.env,
    ...bases,
    DOCKER_HOST: (await engine()).address,
    DOCKER_BUILDKIT: '0',
    COMPOSE_BAKE: 'false',
  };
  await run(await composeProgram(), ['build', ...services], { cwd, env });
}
