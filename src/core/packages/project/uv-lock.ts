import { PymcpError } from '../../../base/errors.ts';
import type { GuardedPath } from '../../../fs-guard/path.ts';
import { ask } from '../../../sandbox/asking.ts';
import type { Sandbox } from '../../../sandbox/sandbox.ts';
import { readRequirements } from '../requirements-file.ts';
import { groupRequirements, groupsOf, mainRequirements, usualGroups } from './declared.ts';
import { type Choice, type Dependencies, type Project, withoutHashesShown } from './project.ts';

/** With `--frozen`, uv reads the lock file as it is: it builds nothing, and asks no index. */
const EXPORT = ['export', '--frozen', '--offline', '--no-cache', '--format=requirements.txt', '--no-default-groups'];

/** uv itself says what its lock file holds. `top` has that file: the project, or the workspace that it is a member of. */
export async function uvDependencies(
  project: Project,
  choice: Choice,
  top: string,
  sandbox: Sandbox,
): Promise<Dependencies> {
  const { project: table, tool } = project.pyproject;
  const groups = project.choose('group', groupsOf(project), choice.groups ?? usualGroups(project));
  const isDynamic = table?.dynamic.includes('optional-dependencies');
  const known = isDynamic ? (choice.extras ?? []) : Object.keys(table?.['optional-dependencies'] ?? {});
  const extras = project.choose('extra', known, choice.extras);
  const args = [...EXPORT, ...groups.map((name) => `--group=${name}`), ...extras.map((name) => `--extra=${name}`)];
  const failure = (said: string): PymcpError =>
    new PymcpError(
      'install_failed',
      `uv cannot use uv.lock: ${said}`,
      'Ask the user to run `uv lock`, and import again.',
    );
  const text = await ask(sandbox, { program: 'uv', path: project.folder as GuardedPath, args, input: '' }, failure);
  const listed = await readRequirements(`${top}/uv.lock`, async () => text);
  const requirements = listed.requirements.map(withoutHashesShown);
  const locked = requirements.flatMap((each) => (each.kind !== 'path' && each.name) || []);
  const declared = [
    ...mainRequirements(project, extras),
    ...groups.flatMap((name) => groupRequirements(project, name)),
  ];
  // An override contradicts what some package asks for.
  return {
    ...listed,
    source: 'uv.lock',
    requirements,
    locked,
    declared,
    exact: tool.uv['override-dependencies'].length > 0,
  };
}
