import { compare } from '@renovatebot/pep440';
import { z } from 'zod';
import { PymcpError } from '../../../base/errors.ts';
import { listed } from '../../../base/text.ts';
import { normalName } from '../../../policy/package-rules.ts';
import { admits } from '../python-version.ts';
import type { Requirement } from '../requirement.ts';
import { groupRequirements, groupsOf, mainRequirements } from './declared.ts';
import { pythonMarker, rangesOf } from './poetry-versions.ts';
import { asPath, byName, type Choice, type Dependencies, type Project, readAs } from './project.ts';
import { unmetByLock } from './stale-lock.ts';

const [FILE, LOCK] = ['pyproject.toml', 'poetry.lock'];
const text = z.string().optional();
const detailed = z.object({
  version: z.string().default('*'),
  extras: z.array(z.string()).default([]),
  optional: z.boolean().default(false),
  develop: z.boolean().default(false),
  markers: text,
  python: text,
  platform: text,
  path: text,
  url: text,
  git: text,
  rev: text,
  tag: text,
  branch: text,
});
const wanted = z.union([z.string().transform((version) => detailed.parse({ version })), detailed]);
const table = byName(z.union([wanted.transform((one) => [one]), z.array(wanted)]));
const poetrySchema = z.object({
  dependencies: table,
  'dev-dependencies': table,
  extras: byName(z.array(z.string())),
  group: byName(z.object({ optional: z.boolean().default(false), dependencies: table })),
});

const hashed = z.array(z.object({ hash: z.string() }));
const lockedPackage = z.object({
  name: z.string().transform(normalName),
  version: z.string(),
  'python-versions': z.string().default('*'),
  markers: z.union([
    z.string(),
    byName(z.string()).transform((byGroup) =>
      Object.values(byGroup)
        .map((each) => `(${each})`)
        .join(' or '),
    ),
  ]),
  files: hashed.optional(),
  develop: z.boolean().default(false),
  source: z.object({ type: z.string(), url: z.string(), resolved_reference: text, subdirectory: text }).optional(),
});
/** Its first format has the hashes apart. */
export const poetryLockSchema = z.object({
  package: z.array(lockedPackage).default([]),
  metadata: z.object({ files: byName(hashed) }).prefault({}),
});
type Lock = z.output<typeof poetryLockSchema>;

/** The ranges of which the session's Python has to meet one. */
export function poetryPython(project: Project): string[] | undefined {
  const version = settingsOf(project).dependencies.python?.[0]?.version;
  // There, a bare 3.12 means any of that line.
  return version === undefined ? undefined : rangesOf(version.replace(/^\d+\.\d+$/, '$&.*'));
}

/** pyproject.toml says which packages, and the lock file holds each to its version and hashes. */
export function poetryDependencies(project: Project, choice: Choice, lock: Lock | undefined): Dependencies {
  const poetry = settingsOf(project);
  const known = [
    ...new Set([
      ...Object.keys(poetry.group),
      ...groupsOf(project),
      ...(Object.keys(poetry['dev-dependencies']).length > 0 ? ['dev'] : []),
    ]),
  ];
  const groups = project.choose('group', known, choice.groups ?? known.filter((name) => !poetry.group[name]?.optional));
  const standard = project.pyproject.project?.['optional-dependencies'] ?? {};
  const extras = project.choose('extra', Object.keys({ ...poetry.extras, ...standard }), choice.extras);
  const optional = new Set(extras.flatMap((extra) => poetry.extras[extra] ?? []).map(normalName));
  const tables = [
    // Beside the standard list, Poetry's own only adds details.
    project.pyproject.project?.dependencies.length ? {} : poetry.dependencies,
    ...groups.map((name) => ({
      ...(name === 'dev' && poetry['dev-dependencies']),
      ...poetry.group[name]?.dependencies,
    })),
  ];
  const own = tables
    .flatMap((each) => Object.entries(each).filter(([name]) => name !== 'python'))
    .flatMap(([name, all]) =>
      all.flatMap((each) =>
        each.optional && !optional.has(normalName(name)) ? [] : requirementOf(project, name, each, !!lock),
      ),
    );
  const named = [
    ...mainRequirements(project, extras),
    ...groups.flatMap((name) => groupRequirements(project, name)),
    ...own,
  ];
  const direct = new Map(
    (lock?.package ?? []).flatMap((each) => {
      const source = directSource(project, each);
      return source ? [[each.name, source] as const] : [];
    }),
  );
  const constraints = lock ? constraintsOf(project, lock, direct) : [];
  const { other } = unmetByLock(named, constraints);
  if (other.length > 0)
    throw new PymcpError(
      'install_failed',
      `${LOCK} is out of date: it has other versions than ${FILE} asks for, of ${listed(other)}. Nothing was changed.`,
      'Ask the user to run `poetry lock`, and import again.',
    );
  return {
    source: lock ? LOCK : FILE,
    requirements: [
      ...named.map((each) => (each.kind !== 'path' && direct.get(each.name ?? '')) || each),
      ...project.itself(),
    ],
    constraints,
    notices: [],
    locked: lock?.package.map(({ name }) => name),
  };
}

function settingsOf(project: Project): z.output<typeof poetrySchema> {
  return readAs(FILE, () => poetrySchema.parse(project.pyproject.tool.poetry ?? {}));
}

function requirementOf(
  project: Project,
  name: string,
  each: z.output<typeof detailed>,
  isLocked: boolean,
): Requirement {
  const extras = each.extras.length > 0 ? `[${each.extras.join(',')}]` : '';
  if (each.path) return project.requirement(FILE, asPath(each.path) + extras, each.develop);
  const conditions = [
    each.markers,
    each.python && pythonMarker(each.python),
    each.platform && `sys_platform == '${each.platform}'`,
  ];
  const marker = conditions.flatMap((condition) => (condition ? `(${condition})` : [])).join(' and ');
  const reference = each.rev ?? each.tag ?? each.branch;
  const url = each.git ? `git+${each.git}${reference ? `@${reference}` : ''}` : each.url;
  // The installer has no "or". The lock file has chosen, or else the last is the newest.
  const ranges = rangesOf(each.version);
  const range = isLocked && ranges.length > 1 ? '' : ranges.at(-1);
  return project.requirement(FILE, `${name}${extras}${url ? ` @ ${url}` : range}${marker ? ` ; ${marker}` : ''}`);
}

function directSource(project: Project, { name, source, develop }: Lock['package'][number]): Requirement | undefined {
  if (source?.type === 'directory' || source?.type === 'file')
    return project.requirement(LOCK, asPath(source.url), develop);
  if (source?.type === 'url') return project.requirement(LOCK, `${name} @ ${source.url}`);
  const inner = source?.subdirectory ? `#subdirectory=${source.subdirectory}` : '';
  return source?.type === 'git'
    ? project.requirement(LOCK, `${name} @ git+${source.url}@${source.resolved_reference}${inner}`)
    : undefined;
}

/** Where a package is locked at several versions, its markers choose. Without usable ones, the newest for this Python does. */
function constraintsOf(project: Project, { package: all, metadata }: Lock, direct: Map<string, Requirement>): string[] {
  const hashes = new Map(Object.entries(metadata.files).map(([name, files]) => [normalName(name), files]));
  return [...new Set(all.map(({ name }) => name))].flatMap((name) => {
    if (direct.has(name)) return [];
    const versions = all.filter((each) => each.name === name);
    const hasMarkers = versions.length > 1 && versions.every(({ markers }) => markers && !/\bextra\b/.test(markers));
    const fitting = versions.filter((each) => admits(rangesOf(each['python-versions']), project.python));
    const newest = (fitting.length > 0 ? fitting : versions).toSorted((a, b) =>
      readAs(LOCK, () => compare(b.version, a.version)),
    );
    return (hasMarkers ? versions : newest.slice(0, 1)).map(({ version, markers, files = hashes.get(name) ?? [] }) => {
      const line = `${name}==${version}${hasMarkers ? ` ; ${markers}` : ''}${files.map(({ hash }) => ` --hash=${hash}`).join('')}`;
      const checked = project.requirement(LOCK, line);
      return checked.kind === 'named' ? checked.line : '';
    });
  });
}
