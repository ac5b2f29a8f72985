import { readFileSync } from 'node:fs';
import { PymcpError } from '../base/errors.ts';
import { packagePath } from '../base/package.ts';
import { sha256 } from '../base/text.ts';
import type { Engine } from '../docker/engine.ts';
import { parseRequirement } from '../packages/requirement.ts';
import { environmentsOf } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import { Builder, follow } from './builder.ts';
import { say } from './terminal.ts';

interface Target {
  tag: string;
  target: string;
  /** In `images`: all that the target is made from. */
  files: string[];
}

const PLAIN: Target = {
  tag: 'pymcp-python:plain',
  target: 'python',
  files: ['Dockerfile', 'python/requirements.txt', 'python/matplotlibrc'],
};
const RECIPE_LABEL = 'pymcp.recipe';
const PACKAGES_LABEL = 'pymcp.packages';

export interface ImageOptions {
  /** To bake into the default image, in place of those baked in before. */
  packages?: string[];
  agree: (plan: string) => Promise<void>;
}

/** Makes sure that the engine has every environment's image. Ours is built, and built again when its recipe changes. */
export async function ensureImages(engine: Engine, settings: Settings, options: ImageOptions): Promise<void> {
  // An engine in a container has no network, so its images come by way of the Docker around it.
  const builder = new Builder(engine.outer ?? engine.docker, settings, options.agree);
  const inner = new Builder(engine.docker, settings, options.agree);
  if (options.packages && !isOurs(settings.image)) {
    const mend = 'Unset PYMCP_IMAGE, or add them to your own image.';
    throw new PymcpError(
      'invalid_argument',
      `--packages adds to pymcp's own image, and the default is ${settings.image}.`,
      mend,
    );
  }
  for (const { image } of environmentsOf(settings).values()) {
    if (image === settings.image && isOurs(image)) await ensureOurs(builder, image, options.packages);
    else if (await inner.inspect(image)) continue;
    else if (!(await builder.inspect(image))) await builder.pull(image);
    if (engine.outer && (await inner.inspect(image))?.Created !== (await builder.inspect(image))?.Created) {
      say(`loading ${image} into the engine`);
      await follow(await engine.docker.loadImage(await engine.outer.getImage(image).get(), { quiet: true }));
    }
  }
}

/** Builds a target of images/Dockerfile, unless the image was built from these very files. */
export async function ensureTarget(
  builder: Builder,
  { tag, target, files }: Target,
  options: { anew?: boolean } = {},
): Promise<void> {
  const recipe = recipeOf(files);
  if (!options.anew && (await builder.inspect(tag))?.Config.Labels?.[RECIPE_LABEL] === recipe) return;
  const base = await builder.debianBase();
  await builder.build({ tag, dockerfile: 'images/Dockerfile', target, base, labels: { [RECIPE_LABEL]: recipe } });
}

function recipeOf(files: string[]): string {
  return sha256(files.map((file) => readFileSync(packagePath(`images/${file}`), 'utf8')).join('\0')).slice(0, 16);
}

function isOurs(image: string): boolean {
  return image.startsWith('pymcp-python:');
}

async function ensureOurs(builder: Builder, tag: string, wanted: string[] | undefined): Promise<void> {
  const present = (await builder.inspect(tag))?.Config.Labels ?? {};
  const packages =
    wanted
      ?.filter((name) => name !== 'none')
      .map(requireNamed)
      .join('\n') ??
    present[PACKAGES_LABEL] ??
    '';
  if (present[RECIPE_LABEL] === recipeOf(PLAIN.files) && (present[PACKAGES_LABEL] ?? '') === packages) return;
  await ensureTarget(builder, PLAIN);
  if (packages) {
    const files = { 'packages.txt': packages };
    await builder.build({
      tag,
      dockerfile: 'images/packages.Dockerfile',
      base: PLAIN.tag,
      labels: { [PACKAGES_LABEL]: packages },
      files,
    });
  } else {
    await builder.docker.getImage(PLAIN.tag).tag({ repo: 'pymcp-python', tag: tag.slice('pymcp-python:'.length) });
  }
}

function requireNamed(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.line;
  throw new PymcpError('invalid_argument', `--packages takes names with versions, and ${text} is a path or a URL.`);
}
