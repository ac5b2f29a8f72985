import { posix } from 'node:path';
import { z } from 'zod';
import { PymcpError } from '../../../base/errors.ts';
import { normalName } from '../../../policy/package-rules.ts';
import type { Requirement } from '../requirement.ts';
import { readRequirements } from '../requirements-file.ts';
import { asPath, type Choice, type Dependencies, type Project, withoutHashesShown } from './project.ts';

const FILE = 'pyproject.toml';
const GROUP_FILE = /^(?:requirements[-_./]([\w-]+)|([\w-]+)[-_.]requirements)\.txt$/;
const pathSource = z.object({ path: z.string(), editable: z.boolean().default(false) });

/** What a project with no lock file declares, in pyproject.toml or in requirements files. `files` are the names in it. */
export async function declaredDependencies(project: Project, choice: Choice, files: string[]): Promise<Dependencies> {
  const groupOf = (file: string): string[] => GROUP_FILE.exec(file)?.slice(1).filter(Boolean) ?? [];
  const fileGroups = files.flatMap(groupOf);
  const usual = [...usualGroups(project), ...(fileGroups.includes('dev') ? ['dev'] : [])];
  const groups = project.choose('group', [...groupsOf(project), ...fileGroups], choice.groups ?? [...new Set(usual)]);
  const { project: table, tool } = project.pyproject;
  // Only a build can tell which extras there are then.
  const isDynamic = !table || table.dynamic.includes('optional-dependencies');
  const known =
    isDynamic && project.isPackage ? (choice.extras ?? []) : Object.keys(table?.['optional-dependencies'] ?? {});
  const extras = project.choose('extra', known, choice.extras);
  const named = [...mainRequirements(project, extras), ...groups.flatMap((group) => groupRequirements(project, group))];
  const listed = files.filter(
    (file) => file === 'requirements.txt' || groupOf(file).some((name) => groups.includes(name)),
  );
  const found: Dependencies = {
    source:
      [...files.filter((file) => (file === FILE ? table : file === 'setup.py')), ...listed].join(', ') || 'the folder',
    requirements: [...named.map((each) => fromItsSource(project, each)), ...project.itself(extras)],
    constraints: tool.uv['constraint-dependencies'].map((line) => project.requirement(FILE, line).text),
    notices: [],
  };
  for (const file of listed) {
    const { requirements, constraints, notices } = await readRequirements(project.path(file), project.read);
    // `-e .` in a file of a subfolder means the project too, as pip is run from there.
    const isItself = (each: Requirement): boolean =>
      each.kind === 'path' && [project.folder, posix.dirname(project.path(file))].includes(posix.resolve(each.path));
    for (const each of requirements)
      found.requirements.push(
        isItself(each) ? ({ ...each, path: project.folder, editable: true } as Requirement) : withoutHashesShown(each),
      );
    found.constraints.push(...constraints);
    found.notices.push(...notices);
  }
  if (tool.uv['override-dependencies'].length > 0)
    found.notices.push('`override-dependencies` is heeded only through uv.lock, which the project lacks.');
  return found;
}

export function groupsOf({ pyproject }: Project): string[] {
  return [
    ...new Set([
      ...Object.keys(pyproject['dependency-groups']),
      ...(pyproject.tool.uv['dev-dependencies'] ? ['dev'] : []),
    ]),
  ];
}

/** Those that `uv sync` takes. */
export function usualGroups(project: Project): string[] {
  const named = project.pyproject.tool.uv['default-groups'];
  return named === 'all' ? groupsOf(project) : (named ?? groupsOf(project).filter((name) => name === 'dev'));
}

/** They are listed beside the project itself, so that a dry run can resolve them without a build. */
export function mainRequirements(project: Project, extras: string[]): Requirement[] {
  const { dependencies = [], 'optional-dependencies': optional = {} } = project.pyproject.project ?? {};
  const lines = [...dependencies, ...extras.flatMap((extra) => optional[extra] ?? [])];
  return lines.flatMap((line) => unlessItself(project, line, extras));
}

export function groupRequirements(project: Project, group: string, seen = new Set<string>()): Requirement[] {
  if (seen.has(normalName(group))) return [];
  seen.add(normalName(group));
  const { 'dependency-groups': groups, tool } = project.pyproject;
  const items = Object.entries(groups).find(([name]) => normalName(name) === normalName(group))?.[1] ?? [];
  return [...items, ...(group === 'dev' ? (tool.uv['dev-dependencies'] ?? []) : [])].flatMap((item) =>
    typeof item === 'string'
      ? unlessItself(project, item, [])
      : groupRequirements(project, item['include-group'], seen),
  );
}

/** An extra may name others through the project's own name. That must not be looked up in the index. */
function unlessItself(project: Project, line: string, taken: string[]): Requirement[] {
  const found = project.requirement(FILE, line);
  const { name = '', 'optional-dependencies': optional = {} } = project.pyproject.project ?? {};
  if (found.kind !== 'named' || found.name !== normalName(name)) return [found];
  const named = (/\[(.*?)\]/.exec(line)?.[1] ?? '').split(',').map((each) => normalName(each.trim()));
  const more = Object.keys(optional).filter((extra) => named.includes(normalName(extra)) && !taken.includes(extra));
  return more.flatMap((extra) =>
    (optional[extra] ?? []).flatMap((each) => unlessItself(project, each, [...taken, ...more])),
  );
}

/** A package that is meant to come from a folder or a repository must not be a stranger's of that name. */
function fromItsSource(project: Project, requirement: Requirement): Requirement {
  if (requirement.kind !== 'named') return requirement;
  const sources = Object.entries(project.pyproject.tool.uv.sources);
  const source = sources.find(([name]) => normalName(name) === requirement.name)?.[1];
  if (!source || [source].flat().every((each) => Object.hasOwn(Object(each), 'index'))) return requirement;
  const { data } = pathSource.safeParse(source);
  if (data)
    return project.requirement(FILE, asPath(data.path) + (/\[.*?\]/.exec(requirement.line)?.[0] ?? ''), data.editable);
  throw new PymcpError(
    'invalid_argument',
    `${FILE} takes ${requirement.name} from a source of its own, which only a lock file can tell.`,
    'Ask the user to run `uv lock`, and import again.',
  );
}
