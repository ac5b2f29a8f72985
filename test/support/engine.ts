import { text } from 'node:stream/consumers';
import type Docker from 'dockerode';
import { ignore, once } from '../../src/base/waiting.ts';
import { removeContainer } from '../../src/docker/container.ts';
import { findEngine } from '../../src/docker/engine.ts';
import { INSTALLATION_LABEL } from '../../src/sandbox/backend.ts';

/** Throws if there is none: no test skips. */
export const engine = once(() => findEngine(process.env));

export const filtersFor = (installation: string) => ({ label: [`${INSTALLATION_LABEL}=${installation}`] });

export async function containersOf(installation: string, on = engine()): Promise<Docker.Container[]> {
  const { docker } = await on;
  const listed = await docker.listContainers({ all: true, filters: filtersFor(installation) });
  return listed.map(({ Id }) => docker.getContainer(Id));
}

export async function volumesOf(installation: string): Promise<Docker.VolumeInspectInfo[]> {
  return (await (await engine()).docker.listVolumes({ filters: filtersFor(installation) })).Volumes ?? [];
}

/** Runs shell as root in the volume, behind its supervisor's back. It has to succeed. */
export async function inVolume(volume: string, shell: string, binds: string[] = []): Promise<void> {
  const { docker, runtime } = await engine();
  const container = await docker.createContainer({
    Image: 'pymcp-python:latest',
    Cmd: ['sh', '-ec', `cd /volume; ${shell}`],
    Tty: true,
    // Under runsc, Docker's own seccomp profile breaks threads.
    HostConfig: {
      Runtime: runtime,
      NetworkMode: 'none',
      SecurityOpt: ['seccomp=unconfined'],
      Binds: [`${volume}:/volume`, ...binds],
    },
  });
  await container.start();
  const { StatusCode } = await container.wait();
  const said = await container.logs({ stdout: true });
  await container.remove();
  if (StatusCode !== 0) throw new Error(`\`${shell}\` ended with ${StatusCode}:\n${said.toString()}`);
}

/** Whether a process in the container has mapped a library of that name. */
export async function mapsIn(container: Docker.Container, library: string): Promise<boolean> {
  const Cmd = ['sh', '-c', `grep -qs ${library} /proc/[0-9]*/maps && echo found`];
  const exec = await container.exec({ Cmd, User: '1000:1000', AttachStdout: true });
  return (await text(await exec.start({}))).includes('found');
}

/** The last of the default libraries is matplotlib. */
export async function havePreloaded(containers: Docker.Container[]): Promise<boolean[]> {
  return Promise.all(containers.map((each) => mapsIn(each, 'ft2font').catch(() => false)));
}

export async function removeContainersOf(installation: string): Promise<void> {
  await Promise.all((await containersOf(installation)).map(removeContainer));
}

export async function removeAllOf(installation: string): Promise<void> {
  const { docker } = await engine();
  await removeContainersOf(installation);
  await Promise.all((await volumesOf(installation)).map(({ Name }) => docker.getVolume(Name).remove().catch(ignore)));
}
