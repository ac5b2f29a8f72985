import type Docker from 'dockerode';
import { PymcpError } from '../base/errors.ts';
import { parseRequirement } from '../core/packages/requirement.ts';
import type { Engine } from '../docker/engine.ts';
import { isOutdated, RECIPE_LABEL, recipeOf, type Target } from '../docker/recipe.ts';
import { environmentsOf, FULL_IMAGE, ON_REQUEST, PYTHON_VERSIONS, pythonImage } from '../policy/environments.ts';
import type { Settings } from '../policy/settings.ts';
import { Builder, follow } from './builder.ts';
import type { Consent } from './consent.ts';
import { say } from './terminal.ts';

const PACKAGES_LABEL = 'pymcp.packages';
const APT_LABEL = 'pymcp.apt';
const FULL_LABEL = 'pymcp.full';
const VERSION_LABEL = 'pymcp.python-version';
/** The default image, before any packages are baked in. */
const PLAIN = 'pymcp-python:plain';

export interface ImageOptions {
  /** To bake into the default image, in place of those baked in before. */
  packages?: string[];
  /** The same for Debian's packages, which the full image gets too. */
  apt?: string[];
  /** Builds the environment `full`. From then on it is kept up to date. */
  full?: boolean;
  /** Builds the environment with that version of Python, which is then kept up to date too. */
  python?: string;
  consent: Consent;
}

/** Makes sure that the engine has every environment's image. Ours is built, and built again when its recipe changes. */
export async function ensureImages(engine: Engine, settings: Settings, options: ImageOptions): Promise<void> {
  // An engine in a container has no network, so its images come by way of the Docker around it.
  const builder = new Builder(engine.outer ?? engine.docker, settings, options.consent);
  const inner = new Builder(engine.docker, settings, options.consent);
  if ((options.packages ?? options.apt) && !isOurs(settings.image)) {
    const hint = 'Unset PYMCP_IMAGE, or add them to your own image.';
    throw new PymcpError(
      'invalid_argument',
      `--packages and --apt add to pymcp's own image, and the default is ${settings.image}.`,
      hint,
    );
  }
  const images = new Set([...environmentsOf(settings).values()].map(({ image }) => image));
  const asked = [options.full && FULL_IMAGE, options.python && pythonImage(requireKnownPython(options.python))];
  for (const { image } of ON_REQUEST.values())
    if (asked.includes(image) || (await builder.inspect(image))) images.add(image);
  for (const image of images) {
    const isMain = image === settings.image || image === FULL_IMAGE;
    const version = PYTHON_VERSIONS.find((each) => pythonImage(each) === image);
    if (version) await ensurePython(builder, version);
    else if (isOurs(image) && (isMain || (await builder.inspect(image))?.Config.Labels?.[RECIPE_LABEL]))
      await ensureOurs(builder, image, {
        packages: image === settings.image ? options.packages : undefined,
        apt: isMain ? options.apt : undefined,
      });
    else if (await inner.inspect(image)) continue;
    else if (!(await builder.inspect(image))) await builder.pull(image);
    if (engine.outer && layersOf(await inner.inspect(image)) !== layersOf(await builder.inspect(image))) {
      say(`loading ${image} into the engine`);
      await follow(await engine.docker.loadImage(await engine.outer.getImage(image).get(), { quiet: true }));
    }
  }
  for (const each of engine.outer ? [builder, inner] : [builder]) await each.prune(RECIPE_LABEL);
}

/** Builds a target of images/Dockerfile, unless the image was built from these very files. */
export async function ensureTarget(builder: Builder, target: Target, tag: string, anew = false): Promise<void> {
  const recipe = recipeOf(target) ?? '';
  if (!anew && (await builder.inspect(tag))?.Config.Labels?.[RECIPE_LABEL] === recipe) return;
  const base = await builder.debianBase();
  await builder.build({ tag, dockerfile: 'images/Dockerfile', target, base, labels: { [RECIPE_LABEL]: recipe } });
}

/** Docker's two image stores give one image different ids and times, but the same layers. */
function layersOf(image: Docker.ImageInspectInfo | undefined): string | undefined {
  return image?.RootFS.Layers?.join();
}

function isOurs(image: string): boolean {
  return image.startsWith('pymcp-python:');
}

/** What is not named stays as the image has it. */
async function ensureOurs(
  builder: Builder,
  tag: string,
  wanted: Pick<ImageOptions, 'packages' | 'apt'>,
): Promise<void> {
  const labelsOf = async (image: string): Promise<Record<string, string>> =>
    (await builder.inspect(image))?.Config.Labels ?? {};
  const present = await labelsOf(tag);
  const named = (all: string[] | undefined, check: (text: string) => string): string[] | undefined =>
    all?.filter((name) => name !== 'none').map(check);
  const packages = named(wanted.packages, requireNamed)?.join('\n') ?? present[PACKAGES_LABEL] ?? '';
  const args = {
    FULL: String(tag === FULL_IMAGE),
    APT: named(wanted.apt, requireDebianName)?.join(' ') ?? present[APT_LABEL] ?? '',
  };
  const labels = { [RECIPE_LABEL]: recipeOf('python') ?? '', [FULL_LABEL]: args.FULL, [APT_LABEL]: args.APT };
  const isCurrent = (has: Record<string, string>): boolean =>
    Object.entries(labels).every(([key, value]) => (has[key] ?? '') === value);
  if (isCurrent(present) && (present[PACKAGES_LABEL] ?? '') === packages) return;
  const plain = tag === FULL_IMAGE ? 'pymcp-python:full-plain' : PLAIN;
  if (!isCurrent(await labelsOf(plain)))
    await builder.build({
      tag: plain,
      dockerfile: 'images/Dockerfile',
      target: 'python',
      base: await builder.debianBase(),
      labels,
      args,
    });
  if (!packages)
    return builder.docker.getImage(plain).tag({ repo: 'pymcp-python', tag: tag.slice('pymcp-python:'.length) });
  await builder.build({
    tag,
    dockerfile: 'images/packages.Dockerfile',
    base: plain,
    labels: { [PACKAGES_LABEL]: packages },
    files: { 'packages.txt': packages },
  });
}

async function ensurePython(builder: Builder, version: string): Promise<void> {
  if (!(await builder.inspect(PLAIN)) || isOutdated((await builder.inspect(PLAIN))?.Config.Labels, 'python'))
    await ensureOurs(builder, PLAIN, {});
  const [tag, recipe] = [pythonImage(version), `${recipeOf('python-version')} ${(await builder.inspect(PLAIN))?.Id}`];
  if ((await builder.inspect(tag))?.Config.Labels?.[VERSION_LABEL] === recipe) return;
  const labels = { [VERSION_LABEL]: recipe };
  await builder.build({
    tag,
    dockerfile: 'images/python-version.Dockerfile',
    base: PLAIN,
    labels,
    args: { VERSION: version },
  });
}

function requireKnownPython(version: string): string {
  if (PYTHON_VERSIONS.includes(version)) return version;
  throw new PymcpError(
    'invalid_argument',
    `--python takes one of ${PYTHON_VERSIONS.join(', ')}, and not ${JSON.stringify(version)}.`,
  );
}

function requireDebianName(text: string): string {
  if (/^[a-z0-9][a-z0-9+.-]+$/.test(text)) return text;
  throw new PymcpError(
    'invalid_argument',
    `--apt takes the names of Debian packages, and ${JSON.stringify(text)} is none.`,
  );
}

function requireNamed(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.line;
  throw new PymcpError('invalid_argument', `--packages takes names with versions, and ${text} is a path or a URL.`);
}
