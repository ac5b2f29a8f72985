import { createInterface } from 'node:readline';
import type { Readable } from 'node:stream';
import type Docker from 'dockerode';
import { messageOf, PymcpError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { ignore } from '../base/waiting.ts';
import { unlessGone } from '../docker/engine.ts';
import type { Settings } from '../policy/settings.ts';
import { withoutCredentials } from '../telemetry/secrets.ts';
import { buildContext, DEBIAN_SUITE, hostFiles } from './build-context.ts';
import type { Consent } from './consent.ts';
import { runAsRoot } from './engine-script.ts';
import { mayBecomeRoot } from './sudo.ts';
import { say } from './terminal.ts';

const OFFICIAL_BASE = `debian:${DEBIAN_SUITE}-slim`;
const BOOTSTRAPPED_BASE = `pymcp-debian:${DEBIAN_SUITE}`;

export const BASE_IMAGE_PLAN = `  - if ${OFFICIAL_BASE} is needed and cannot be pulled: mmdebstrap, as root, to make an equal image.`;

export interface Build {
  tag: string;
  dockerfile: string;
  target?: string;
  base: string;
  labels: Record<string, string>;
  args?: Record<string, string>;
  files?: Record<string, string>;
}

/** Gets images into one engine: by pulling, building or bootstrapping. */
export class Builder {
  readonly docker: Docker;
  readonly #settings: Settings;
  readonly #consent: Consent;

  constructor(docker: Docker, settings: Settings, consent: Consent) {
    this.docker = docker;
    this.#settings = settings;
    this.#consent = consent;
  }

  inspect(image: string): Promise<Docker.ImageInspectInfo | undefined> {
    return this.docker.getImage(image).inspect().catch(unlessGone);
  }

  async pull(image: string): Promise<void> {
    say(`pulling ${image}`);
    try {
      await follow(await this.docker.pull(image));
    } catch (error) {
      const hint = 'Check the name, or put it into the engine with `docker save IMAGE | docker -H ADDRESS load`.';
      throw new PymcpError('image_missing', `${image} cannot be pulled: ${messageOf(error).trim()}`, hint);
    }
  }

  /** Debian's official image, or an equal one made from its packages. */
  async debianBase(): Promise<string> {
    for (const image of [OFFICIAL_BASE, BOOTSTRAPPED_BASE]) if (await this.inspect(image)) return image;
    try {
      await this.pull(OFFICIAL_BASE);
      return OFFICIAL_BASE;
    } catch (error) {
      if (!mayBecomeRoot()) throw error;
    }
    await this.#consent.requireUnlessGiven(
      `${OFFICIAL_BASE} cannot be pulled. Set-up will install mmdebstrap, as root, and make an equal image with it.`,
    );
    await this.bootstrap(DEBIAN_SUITE);
    return BOOTSTRAPPED_BASE;
  }

  async bootstrap(suite: string): Promise<void> {
    say(`making a base image from Debian's packages (${suite})`);
    const { child, done } = runAsRoot(this.#settings, ['base', suite]);
    // Tagged only once it is known to be whole.
    const [, said] = await Promise.all([done, this.docker.importImage(child.stdout as Readable, {}).then(follow)]);
    await this.docker.getImage(said.trim()).tag({ repo: 'pymcp-debian', tag: suite });
  }

  async build({ tag, dockerfile, target, base, labels, args, files }: Build): Promise<void> {
    say(`building ${tag}`);
    const context = buildContext({ ...hostFiles(this.#settings), ...files });
    // The engine has no bridge, so steps that download use the host's network.
    const options = {
      t: tag,
      dockerfile,
      target,
      labels,
      buildargs: { BASE: base, ...args },
      networkmode: 'host',
      forcerm: true,
    };
    try {
      await follow(await this.docker.buildImage(context, options));
    } catch (error) {
      const hint = 'Fix what the lines above name, and run `pymcp setup` again.';
      throw new PymcpError('image_missing', `${tag} could not be built: ${withoutCredentials(messageOf(error))}`, hint);
    } finally {
      // The first stages hold the host's settings.
      await this.prune('pymcp.scratch=true');
    }
  }

  /** Removes the images with this label that have no name and no container. */
  async prune(label: string): Promise<void> {
    await this.docker.pruneImages({ filters: { label: [label] } }).catch(ignore);
  }
}

/** Shows an engine's progress, and throws its error. Returns its last status. */
export async function follow(progress: NodeJS.ReadableStream): Promise<string> {
  let last = '';
  for await (const line of createInterface({ input: progress })) {
    const { stream = '', status, error } = JSON.parse(line || '{}') as Record<string, string | undefined>;
    if (error) throw new Error(error);
    last = status ?? last;
    // oxlint-disable-next-line no-control-regex
    for (const text of stream.replace(/\x1b\[\d*m/g, '').split('\n')) {
      if (!/^\s*$|^ ---> |^ ?(---> )?Remov|^Successfully|^debconf/.test(text)) {
        process.stderr.write(
          `  ${printable(withoutCredentials(text).replace(/\s+/g, ' ')).slice(0, text.startsWith('Step') ? 100 : 400)}\n`,
        );
      }
    }
  }
  return last;
}
