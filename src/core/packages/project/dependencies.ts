import { posix } from 'node:path';
import { z } from 'zod';
import { decodeText } from '../../../base/encodings.ts';
import { PymcpError } from '../../../base/errors.ts';
import { listed } from '../../../base/text.ts';
import { type GuardedPath, shownPath } from '../../../fs-guard/path.ts';
import { normalName } from '../../../policy/package-rules.ts';
import type { Sandbox } from '../../../sandbox/sandbox.ts';
import type { Call } from '../../call.ts';
import type { InstallServices } from '../gated-install.ts';
import { requirePython } from '../python-version.ts';
import { needsBuilding } from '../requirement.ts';
import { declaredDependencies } from './declared.ts';
import { poetryDependencies, poetryLockSchema, poetryPython } from './poetry.ts';
import { type Choice, type Dependencies, Project } from './project.ts';
import { pylockDependencies, pylockSchema } from './pylock.ts';
import { unmetByLock } from './stale-lock.ts';
import { uvDependencies } from './uv-lock.ts';

const UNREAD = /^((pdm|Pipfile|pixi|poetry|requirements)\.lock|pylock\..*toml|conda-lock\.yml|environment\.ya?ml)$/;
const workspaceSchema = z.object({
  tool: z.object({ uv: z.object({ workspace: z.object({}).optional() }).optional() }).optional(),
});

/** What a project's own files say to install. The first lock file that it has decides. */
export async function dependenciesOf(
  call: Call,
  { project: asked, ...choice }: Choice & { project: string },
  read: Project['read'],
  services: InstallServices,
): Promise<Dependencies> {
  const [folder, sandbox] = [call.path(asked), await call.sandbox()];
  const files = await namesIn(sandbox, folder);
  const project = await Project.open(folder, sandbox.hello.python, read);
  const needs = (ranges: string[] | string | undefined): Promise<void> =>
    requirePython({ call, services, python: project.python }, 'The project', ranges);
  await needs(project.pyproject.project?.['requires-python']);
  await needs(poetryPython(project));
  for (const file of files.filter((name) => /^setup\.(cfg|py)$/.test(name)))
    await needs(
      /^\s*python_requires\s*=\s*["']?([<>=!~][\w .*,<>=!~]*[\w*])/m.exec(
        decodeText(await read(project.path(file))),
      )?.[1],
    );

  const find = async (): Promise<Dependencies> => {
    const top = files.includes('uv.lock') ? folder : await workspaceAround(project);
    if (top) return uvDependencies(project, choice, top, sandbox);
    const poetry = await project.toml('poetry.lock', poetryLockSchema);
    if (poetry) return poetryDependencies(project, choice, poetry);
    const standard = await project.toml('pylock.toml', pylockSchema);
    await needs(standard?.['requires-python']);
    if (standard) return pylockDependencies(project, choice, standard);
    if (project.pyproject.tool.poetry) return poetryDependencies(project, choice, undefined);
    const inner = files.includes('requirements')
      ? await namesIn(sandbox, call.path(project.path('requirements'))).catch(() => [])
      : [];
    return declaredDependencies(project, choice, [...files, ...inner.map((name) => `requirements/${name}`)]);
  };
  const found = await find();
  const unread = files.filter((name) => UNREAD.test(name) && name !== found.source);
  if (found.requirements.length === 0 && project.others.length === 0 && !project.pyproject.project)
    throw new PymcpError(
      'invalid_argument',
      `${shownPath(folder)} has nothing to install: no uv.lock, poetry.lock, pylock.toml, pyproject.toml, requirements.txt or setup.py that names a package.${unread.length > 0 ? ` ${listed(unread)} is not read.` : ''}`,
      "Name the project's own folder, or pass `packages`.",
    );
  const fromElsewhere = new Set(Object.keys(project.pyproject.tool.uv.sources).map(normalName));
  const declared = (found.exact ? [] : (found.declared ?? [])).filter(
    (each) => each.kind === 'named' && !fromElsewhere.has(each.name),
  );
  const unmet = Object.values(
    unmetByLock(
      declared,
      found.requirements.map(({ text }) => text),
    ),
  ).flat();
  if (unmet.length > 0)
    found.notices.push(
      `${found.source} is out of date, and does not give what pyproject.toml asks for: ${listed(unmet)}. Install those by \`packages\`, and ask the user to lock again.`,
    );
  if (unread.length > 0) found.notices.push(`${listed(unread)} was not read, so versions may differ from those in it.`);
  return explained(project, found, services.rules.allowsSourceBuilds());
}

/** Where nothing may be built, the dependencies are still of use. */
function explained(project: Project, found: Dependencies, mayBuild: boolean): Dependencies {
  const own = found.requirements.filter((each) => each.kind === 'path' && posix.resolve(each.path) === project.folder);
  const isBarred = !mayBuild && own.some(needsBuilding);
  const notices = [
    `These come from ${found.source}${project.chosen.length > 0 ? `, with ${project.chosen.join(' and ')}` : ''}.`,
    project.others.length > 0 && `The project also has ${project.others.join(', and ')}.`,
    own.length === 0 && 'It does not declare itself a package, so only its dependencies are installed.',
    isBarred && 'The policy forbids builds, so the project itself is not installed. Put its code on `sys.path`.',
  ].filter((notice) => typeof notice === 'string');
  const requirements = found.requirements.filter((each) => !(isBarred && own.includes(each)));
  return { ...found, requirements, notices: [notices.join(' '), ...found.notices] };
}

/** A member of a workspace of uv's has its lock file further up. */
async function workspaceAround(project: Project): Promise<string | undefined> {
  if (!project.pyproject.project || (await project.has('poetry.lock')) || (await project.has('pylock.toml')))
    return undefined;
  for (
    let folder = posix.dirname(project.folder);
    /^\/(workspace|mnt\/.)/.test(folder);
    folder = posix.dirname(folder)
  ) {
    const outer = await project.toml(`${folder}/pyproject.toml`, workspaceSchema);
    if (outer) return outer.tool?.uv?.workspace && (await project.has(`${folder}/uv.lock`)) ? folder : undefined;
  }
  return undefined;
}

async function namesIn(sandbox: Sandbox, path: GuardedPath): Promise<string[]> {
  const names: string[] = [];
  for (let after: string | undefined = ''; after !== undefined; ) {
    const page: { entries: { path: string }[]; next?: string } = await sandbox.request('list_folder', {
      path,
      recursive: false,
      limit: 1000,
      after,
    });
    names.push(...page.entries.map((entry) => posix.basename(entry.path)));
    after = page.next;
  }
  return names;
}
