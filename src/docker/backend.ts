import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { messageOf, PymcpError } from '../base/errors.ts';
import { packageJson } from '../base/package.ts';
import { inTime, once } from '../base/waiting.ts';
import { ON_REQUEST } from '../policy/environments.ts';
import type { Settings } from '../policy/settings.ts';
import {
  type Backend,
  type BackendFacts,
  type Container,
  type ContainerListener,
  INSTALLATION_LABEL,
  LOCAL_STARTS,
  type SandboxSpec,
  SERVER_LABEL,
  type Volume,
} from '../sandbox/backend.ts';
import { listenTo } from './attachment.ts';
import { removeContainer, removeIfOurs, runContainer, type RunningContainer } from './container.ts';
import { type Engine, findEngine, labelOf, statusOf, unlessGone } from './engine.ts';
import { isOutdated } from './recipe.ts';
import { BOUND_FOLDERS, containerSpec } from './spec.ts';

const ENGINE_MS = 120_000;

/** It touches no container or volume that lacks the installation's label. */
export class DockerBackend implements Backend {
  readonly concurrentStarts = LOCAL_STARTS;
  readonly #settings: Pick<Settings, 'env' | 'installation'>;
  readonly #server: string;
  readonly #ours: { label: string[] };
  readonly #seccompProfile = JSON.stringify(packageJson('policies/seccomp.json'));
  #engine: () => Promise<Engine>;

  constructor(settings: Pick<Settings, 'env' | 'installation'>, server: string) {
    this.#settings = settings;
    this.#server = server;
    this.#ours = { label: [`${INSTALLATION_LABEL}=${settings.installation}`] };
    this.#engine = once(() => findEngine(settings.env));
  }

  createVolume(name: string): Promise<void> {
    return this.createVolumeFor(this.#server, name);
  }

  async createVolumeFor(server: string, name: string): Promise<void> {
    await this.#use(({ docker }) => docker.createVolume({ Name: name, Labels: this.#labelsFor(server) }));
  }

  async hasVolume(name: string): Promise<boolean> {
    return (await this.#use((engine) => this.#ownVolume(engine, name))) !== undefined;
  }

  listVolumes(): Promise<Volume[]> {
    return this.#use(async ({ docker }) => {
      const filters = this.#ours;
      const [{ Volumes }, running] = await Promise.all([
        docker.listVolumes({ filters }),
        docker.listContainers({ filters }),
      ]);
      const used = new Set(running.flatMap((container) => container.Names));
      return (Volumes ?? []).map(({ Name, Labels }) => ({
        name: Name,
        inUse: used.has(`/${Name}`),
        server: Labels[SERVER_LABEL] ?? '',
      }));
    });
  }

  removeVolume(name: string): Promise<void> {
    return this.#use(async ({ docker }) => {
      if (!(await this.#ownVolume({ docker }, name))) return;
      await docker
        .getVolume(name)
        .remove()
        .catch(async (error: unknown) => {
          if (statusOf(error) !== 409) return unlessGone(error);
          await removeIfOurs(docker, name, this.#settings.installation);
          await docker.getVolume(name).remove().catch(unlessGone);
        });
    });
  }

  async start(spec: SandboxSpec, listener: ContainerListener): Promise<Container> {
    const { attachment, ...container } = await this.startFor(this.#server, spec);
    return { ...container, write: listenTo(attachment, listener) };
  }

  startFor(server: string, spec: SandboxSpec): Promise<RunningContainer> {
    const givenUp = new AbortController();
    const started = this.#use(async ({ docker, runtime, info, enginePath }) => {
      const volume = await this.#ownVolume({ docker }, spec.volume);
      if (!volume) throw new PymcpError('sandbox_lost', `This installation has no volume ${spec.volume}.`);
      const place = {
        runtime,
        mountpoint: volume.Mountpoint,
        enginePath,
        hostsFile: labelOf(info, 'hosts'),
        engineCpus: info.NCPU,
        selinux: info.SecurityOptions?.some((option) => option.includes('name=selinux')) ?? false,
        labels: this.#labelsFor(server),
        seccompProfile: this.#seccompProfile,
      };
      const folders = spec.isNew ? [] : BOUND_FOLDERS;
      return runContainer({ docker, info }, containerSpec(spec, place), givenUp.signal, folders).catch(
        (error: unknown) => {
          throw this.#explainStart(error, spec.image);
        },
      );
    });
    started.catch(() => givenUp.abort());
    return started;
  }

  removeOrphans(isAlive: (server: string) => Promise<boolean>): Promise<void> {
    return this.#use(async ({ docker }) => {
      for (const { Id, Labels } of await docker.listContainers({ all: true, filters: this.#ours })) {
        if (!(await isAlive(Labels[SERVER_LABEL] ?? ''))) await removeContainer(docker.getContainer(Id));
      }
    });
  }

  describe(image?: string): Promise<BackendFacts> {
    return this.#use(async ({ docker, address, runtime, info, outdated }) => {
      await docker.ping();
      const found = image ? await docker.getImage(image).inspect().catch(unlessGone) : undefined;
      if (image && !found) throw this.#missing(image);
      return {
        engine: `Docker ${info.ServerVersion} at ${address}`,
        runtime,
        runtimeVersion: await runscVersion(address, info, runtime),
        memoryBytes: info.MemTotal,
        engineOutdated: outdated,
        imageOutdated: image?.startsWith('pymcp-python:') && isOutdated(found?.Config.Labels, 'python'),
      };
    });
  }

  #labelsFor(server: string): Record<string, string> {
    return { [INSTALLATION_LABEL]: this.#settings.installation, [SERVER_LABEL]: server };
  }

  async #ownVolume({ docker }: Pick<Engine, 'docker'>, name: string): Promise<{ Mountpoint: string } | undefined> {
    const found = await docker.getVolume(name).inspect().catch(unlessGone);
    return found?.Labels?.[INSTALLATION_LABEL] === this.#settings.installation ? found : undefined;
  }

  /** An engine that has stopped answering is looked for again, which also starts a private one that is down. */
  async #use<T>(action: (engine: Engine) => Promise<T>, retry = true): Promise<T> {
    const engine = await this.#engine();
    try {
      return await inTime(ENGINE_MS, action(engine));
    } catch (error) {
      if (error instanceof PymcpError) throw error;
      if (statusOf(error) === undefined) {
        // At the same address, as no other engine has the workspaces.
        this.#engine = once(() => findEngine({ ...this.#settings.env, PYMCP_DOCKER_HOST: engine.address }));
        if (retry && (error as NodeJS.ErrnoException).syscall === 'connect') return this.#use(action, false);
      }
      const message = `The engine at ${engine.address} failed: ${messageOf(error).trim()}`;
      throw new PymcpError(
        'engine_unavailable',
        message,
        'Call again. If it persists, run `pymcp doctor` on the host.',
      );
    }
  }

  #explainStart(error: unknown, image: string): unknown {
    const message = messageOf(error);
    if (/no such image/i.test(message)) return this.#missing(image);
    if (/python3/.test(message) && /no such file|not found/i.test(message)) {
      return new PymcpError(
        'not_in_image',
        `The image ${image} has no python3 on its PATH.`,
        'Use an image with CPython 3.10 or later.',
      );
    }
    return error;
  }

  #missing(image: string): PymcpError {
    for (const [name, { option, ...known }] of ON_REQUEST)
      if (image === known.image)
        return new PymcpError(
          'image_missing',
          `The environment \`${name}\` has not been built.`,
          `Run \`pymcp setup ${option}\` on the host.`,
        );
    const hint = image.startsWith('pymcp-python:')
      ? undefined
      : 'Run `pymcp warmup` on the host to pull it, or load it into the engine.';
    return new PymcpError('image_missing', `The engine does not have the image ${image}.`, hint);
  }
}

/** Docker reports the version of its default runtime only, so the program is asked, if it is on this machine. */
async function runscVersion(address: string, info: Engine['info'], runtime: string): Promise<string | undefined> {
  const labelled = labelOf(info, 'runsc');
  const path = info.Runtimes?.[runtime]?.path;
  if (labelled || !path || !address.startsWith('unix://') || !/(^|\/)runsc$/.test(path)) return labelled;
  const { stdout } = await promisify(execFile)(path, ['--version'], { timeout: 5000 }).catch(() => ({ stdout: '' }));
  return /^runsc version (\S*\d\S*)/.exec(stdout)?.[1];
}
