import { z } from 'zod';
import { normalName } from '../../../policy/package-rules.ts';
import type { Requirement } from '../requirement.ts';
import { mainRequirements } from './declared.ts';
import { asPath, byName, type Choice, type Dependencies, type Project } from './project.ts';

const FILE = 'pylock.toml';
const file = z.object({ url: z.string().optional(), path: z.string().optional(), hashes: byName(z.string()) });
const lockedPackage = z.object({
  name: z.string(),
  version: z.string().optional(),
  marker: z.string().optional(),
  wheels: z.array(file).default([]),
  sdist: file.optional(),
  archive: file.optional(),
  directory: z.object({ path: z.string(), editable: z.boolean().default(false) }).optional(),
  vcs: z
    .object({ type: z.string(), url: z.string(), 'commit-id': z.string(), subdirectory: z.string().optional() })
    .optional(),
});
const names = z.array(z.string()).default([]);

/** The standard lock file, of PEP 751. */
export const pylockSchema = z.object({
  'lock-version': z.string().regex(/^1\./),
  'requires-python': z.string().optional(),
  extras: names,
  'dependency-groups': names,
  'default-groups': names,
  packages: z.array(lockedPackage).default([]),
});

export function pylockDependencies(
  project: Project,
  choice: Choice,
  lock: z.output<typeof pylockSchema>,
): Dependencies {
  // The default groups that cannot be asked for by name stand for the project's own dependencies.
  const own = lock['default-groups'].filter((name) => name === 'default' || !lock['dependency-groups'].includes(name));
  const usual = lock['default-groups'].filter((name) => !own.includes(name));
  const chosen = {
    dependency_groups: [...own, ...project.choose('group', lock['dependency-groups'], choice.groups ?? usual)],
    extras: project.choose('extra', lock.extras, choice.extras),
  };
  // An installer knows these two only in a lock file.
  const decided = (marker: string): string =>
    marker.replace(
      /["']([\w.-]+)["']\s+(not\s+)?in\s+(extras|dependency_groups)/g,
      (_, name: string, not, kind: keyof typeof chosen) =>
        chosen[kind].map(normalName).includes(normalName(name)) === !not
          ? "python_version >= '3'"
          : "python_version < '3'",
    );
  const others = lock.packages
    .map((each) => requirementOf(project, each, each.marker ? ` ; ${decided(each.marker)}` : ''))
    .filter((each) => !(project.isPackage && each.kind === 'path' && each.path === project.folder));
  const locked = lock.packages.map(({ name }) => normalName(name));
  return {
    source: FILE,
    requirements: [...others, ...project.itself()],
    constraints: [],
    notices: [],
    locked,
    declared: mainRequirements(project, []),
  };
}

function requirementOf(project: Project, locked: z.output<typeof lockedPackage>, marker: string): Requirement {
  const { name, version, wheels, sdist, archive, directory, vcs } = locked;
  const files = [...wheels, sdist, archive].filter((each) => each !== undefined);
  const hashes = files
    .flatMap((each) => Object.entries(each.hashes).map((pair) => ` --hash=${pair.join(':')}`))
    .join('');
  const path = directory?.path ?? (files.some(({ url }) => url) ? undefined : files[0]?.path);
  if (path) return project.requirement(FILE, asPath(path), directory?.editable);
  const url =
    vcs && `${vcs.type}+${vcs.url}@${vcs['commit-id']}${vcs.subdirectory ? `#subdirectory=${vcs.subdirectory}` : ''}`;
  const wanted = (url ?? archive?.url) ? `${name} @ ${url ?? archive?.url}` : `${name}==${version}`;
  return project.requirement(FILE, wanted + marker + hashes);
}
