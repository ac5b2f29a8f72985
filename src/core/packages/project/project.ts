import { posix } from 'node:path';
import { parse } from 'smol-toml';
import { z } from 'zod';
import { decodeText } from '../../../base/encodings.ts';
import { hasCode, messageOf, PymcpError } from '../../../base/errors.ts';
import { listed, shorten } from '../../../base/text.ts';
import { normalName } from '../../../policy/package-rules.ts';
import { parseRequirement, type Requirement } from '../requirement.ts';
import type { RequirementSet } from '../requirements-file.ts';

/** The groups and extras that were asked for. Without `groups`, the project's usual ones are meant. */
export interface Choice {
  groups?: string[];
  extras?: string[];
}

/** What a project's files ask for. */
export interface Dependencies extends RequirementSet {
  /** The file that decided. */
  source: string;
  /** The names that a lock file has. */
  locked?: string[];
  /** What pyproject.toml asks for, where the requirements come from a lock file alone. */
  declared?: Requirement[];
  /** Whether the requirements are to be installed as they stand, without what they depend on. */
  exact?: boolean;
}

export const byName = <T extends z.ZodType>(value: T) => z.record(z.string(), value).default({});

const pyprojectSchema = z.object({
  'build-system': z.object({}).optional(),
  project: z
    .object({
      name: z.string().optional(),
      'requires-python': z.string().optional(),
      dependencies: z.array(z.string()).default([]),
      'optional-dependencies': byName(z.array(z.string())),
      dynamic: z.array(z.string()).default([]),
    })
    .optional(),
  'dependency-groups': byName(z.array(z.union([z.string(), z.object({ 'include-group': z.string() })]))),
  tool: z
    .object({
      uv: z
        .object({
          package: z.boolean().optional(),
          'default-groups': z.union([z.literal('all'), z.array(z.string())]).optional(),
          'dev-dependencies': z.array(z.string()).optional(),
          'constraint-dependencies': z.array(z.string()).default([]),
          'override-dependencies': z.array(z.unknown()).default([]),
          sources: byName(z.unknown()),
        })
        .prefault({}),
      poetry: z.looseObject({ 'package-mode': z.boolean().optional() }).optional(),
    })
    .prefault({}),
});

/** A folder in the sandbox, with the files that say what it needs. */
export class Project {
  readonly folder: string;
  readonly python: string;
  /** Reads a file by its whole path. */
  readonly read: (path: string) => Promise<Buffer>;
  pyproject = pyprojectSchema.parse({});
  /** Whether there is something to install of the folder itself. */
  isPackage = false;
  /** What is taken, and what else there is. */
  readonly chosen: string[] = [];
  readonly others: string[] = [];

  private constructor(folder: string, python: string, read: Project['read']) {
    [this.folder, this.python, this.read] = [folder, python, read];
  }

  static async open(folder: string, python: string, read: Project['read']): Promise<Project> {
    const opened = new Project(folder, python, read);
    opened.pyproject = (await opened.toml('pyproject.toml', pyprojectSchema)) ?? opened.pyproject;
    const { project, tool, 'build-system': build } = opened.pyproject;
    const seemsOne = !!build || (await opened.has('setup.py')) || (!!project && (await opened.has('src')));
    opened.isPackage = tool.uv.package ?? tool.poetry?.['package-mode'] ?? seemsOne;
    return opened;
  }

  path(name: string): string {
    return posix.resolve(this.folder, name);
  }

  has(name: string): Promise<boolean> {
    return this.read(this.path(name)).then(Boolean, (error: unknown) =>
      hasCode(error, 'not_found', 'not_a_directory')
        ? false
        : hasCode(error, 'is_a_directory') || Promise.reject(error),
    );
  }

  /** Undefined if there is no such file. */
  async toml<T extends z.ZodType>(name: string, schema: T): Promise<z.output<T> | undefined> {
    const bytes = await this.read(this.path(name)).catch((error: unknown) =>
      hasCode(error, 'not_found') ? undefined : Promise.reject(error),
    );
    return bytes && readAs(name, () => schema.parse(parse(decodeText(bytes))));
  }

  /** The names as the project spells them. One that it lacks is refused. */
  choose(kind: 'group' | 'extra', known: string[], asked: string[] = []): string[] {
    const taken = asked.map((name) => {
      const found = known.find((each) => normalName(each) === normalName(name));
      if (found) return found;
      throw new PymcpError(
        'invalid_argument',
        `The project has no ${kind} "${name}". It has: ${listed(known) || 'none'}.`,
      );
    });
    const others = [...new Set(known)].filter((name) => !taken.includes(name));
    if (taken.length > 0) this.chosen.push(`the ${kind}(s) ${listed(taken)}`);
    if (others.length > 0) this.others.push(`\`${kind}s\` ${listed(others)}`);
    return taken;
  }

  /** A requirement that one of its files has. A path in it starts at the project. */
  requirement(file: string, line: string, editable = false): Requirement {
    const found = readAs(file, () => parseRequirement(line, editable));
    return found.kind === 'path' ? { ...found, path: this.path(found.path) } : withoutHashesShown(found);
  }

  /** The project itself, if it is a package. */
  itself(extras: string[] = []): Requirement[] {
    const [path, listing] = [this.folder, extras.length > 0 ? `[${extras.join(',')}]` : ''];
    return this.isPackage
      ? [{ kind: 'path', text: path + listing, path, extras: listing, editable: true, wheel: false }]
      : [];
  }
}

/** `text` is for previews and logs. */
export function withoutHashesShown(requirement: Requirement): Requirement {
  return { ...requirement, text: requirement.text.replace(/\s+--hash[= ]\S+/g, '') };
}

export function asPath(path: string): string {
  return /^\.{0,2}\//.test(path) ? path : `./${path}`;
}

export function readAs<T>(file: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    const why = error instanceof z.ZodError ? z.prettifyError(error) : messageOf(error);
    throw new PymcpError('invalid_argument', `${file} cannot be used: ${shorten(why, 600)}`, 'Correct that file.');
  }
}
