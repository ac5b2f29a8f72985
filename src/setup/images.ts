import type Docker from 'dockerode';
import { PymcpError } from '../base/errors.ts';
import type { Engine } from '../docker/engine.ts';
import { RECIPE_LABEL, recipeOf, type Target } from '../docker/recipe.ts';
import { parseRequirement } from '../core/packages/requirement.ts';
import { environmentsOf } from '../policy/profile.ts';
import type { Settings } from '../policy/settings.ts';
import { Builder, follow } from './builder.ts';
import type { Consent } from './consent.ts';
import { say } from './terminal.ts';

const PLAIN = 'pymcp-python:plain';
const PACKAGES_LABEL = 'pymcp.packages';

export interface ImageOptions {
  /** To bake into the default image, in place of those baked in before. */
  packages?: string[];
  consent: Consent;
}

/** Makes sure that the engine has every environment's image. Ours is built, and built again when its recipe changes. */
export async function ensureImages(engine: Engine, settings: Settings, options: ImageOptions): Promise<void> {
  // An engine in a container has no network, so its images come by way of the Docker around it.
  const builder = new Builder(engine.outer ?? engine.docker, settings, options.consent);
  const inner = new Builder(engine.docker, settings, options.consent);
  if (options.packages && !isOurs(settings.image)) {
    const hint = 'Unset PYMCP_IMAGE, or add them to your own image.';
    throw new PymcpError(
      'invalid_argument',
      `--packages adds to pymcp's own image, and the default is ${settings.image}.`,
      hint,
    );
  }
  for (const { image } of environmentsOf(settings).values()) {
    if (isOurs(image) && (image === settings.image || (await builder.inspect(image))?.Config.Labels?.[RECIPE_LABEL]))
      await ensureOurs(builder, image, image === settings.image ? options.packages : undefined);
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

async function ensureOurs(builder: Builder, tag: string, wanted: string[] | undefined): Promise<void> {
  const present = (await builder.inspect(tag))?.Config.Labels ?? {};
  const packages =
    wanted
      ?.filter((name) => name !== 'none')
      .map(requireNamed)
      .join('\n') ??
    present[PACKAGES_LABEL] ??
    '';
  if (present[RECIPE_LABEL] === recipeOf('python') && (present[PACKAGES_LABEL] ?? '') === packages) return;
  await ensureTarget(builder, 'python', PLAIN);
  if (packages) {
    const files = { 'packages.txt': packages };
    await builder.build({
      tag,
      dockerfile: 'images/packages.Dockerfile',
      base: PLAIN,
      labels: { [PACKAGES_LABEL]: packages },
      files,
    });
  } else {
    await builder.docker.getImage(PLAIN).tag({ repo: 'pymcp-python', tag: tag.slice('pymcp-python:'.length) });
  }
}

function requireNamed(text: string): string {
  const requirement = parseRequirement(text);
  if (requirement.kind === 'named') return requirement.line;
  throw new PymcpError('invalid_argument', `--packages takes names with versions, and ${text} is a path or a URL.`);
}
