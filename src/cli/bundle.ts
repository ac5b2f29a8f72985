import { existsSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { basename, dirname, join, resolve, sep } from 'node:path';
import { decodeFile } from '../base/encodings.ts';
import { PymcpError } from '../base/errors.ts';
import { UPLOADS } from '../core/execution/run-program.ts';
import { parseRequirement, type Requirement } from '../core/packages/requirement.ts';
import { readRequirements } from '../core/packages/requirements-file.ts';
import type { ArchiveEntry } from '../fs-guard/repack.ts';
import type { RunBody } from '../server/http/run-messages.ts';
import { say } from '../setup/terminal.ts';
import { entriesOf, statOf } from './host-files.ts';

const WALK = { skip: /^(\.git|\.hg|\.venv|venv|node_modules|__pycache__|\.env|\.mypy_cache|\.tox)$/, follow: true };
// Only the first part of each name matters: a package goes whole.
const IMPORT =
  /(?:^|[;:])[ \t]*(?:from[ \t]+([\p{ID_Continue}]+)|import[ \t]+((?:[^\n#;\\]|\\\n)+))|import_module\(\s*['"](\w+)/gmu;

/** The files of this machine that a program needs, and where the sandbox will have them. */
export class Bundle {
  readonly entries: ArchiveEntry[] = [];
  #folders = 0;

  /** With the modules beside it that it imports, and that those import. The rest of its folder stays on the host. */
  addScript(path: string): string {
    if (!statOf(path).isFile()) throw new PymcpError('is_a_directory', `${path} is not a file.`, 'Name a Python file.');
    const script = realpathSync(path);
    const taken = new Set<string>();
    const take = (name: string): void => {
      const source = join(dirname(script), name);
      if (taken.has(name) || !statSync(source, { throwIfNoEntry: false })) return;
      taken.add(name);
      const entries = [...entriesOf(source, `script/${name}`, WALK)];
      const code = entries.filter(
        ({ header }) => header.type === 'file' && (header.name.endsWith('.py') || source === script),
      );
      if (code.length > 0) this.entries.push(...entries);
      for (const { header } of code) {
        for (const module of importsOf(join(dirname(script), header.name.slice('script/'.length))))
          [`${module}.py`, module].forEach(take);
      }
    };
    take(basename(script));
    return `${UPLOADS}/script/${basename(script)}`;
  }

  add(path: string): string {
    const name = `${++this.#folders}/${basename(resolve(path)) || 'root'}`;
    for (const entry of entriesOf(path, name, WALK)) this.entries.push(entry);
    return `${UPLOADS}/${name}`;
  }

  /** Wheels and projects that it names by path go along. */
  async addRequirements(file: string): Promise<Pick<RunBody, 'requirements' | 'constraints'>> {
    const wanted = await readRequirements(
      file.replaceAll(sep, '/'),
      async (path) => (statOf(path), readFileSync(path)),
    );
    for (const notice of wanted.notices) say(notice);
    // The copy goes when the run ends, so it cannot be installed in place.
    const requirements = wanted.requirements.map((each) => ({
      text: each.kind === 'path' ? this.add(asPipReadsIt(each)) + each.extras : each.text,
    }));
    return { requirements, constraints: wanted.constraints };
  }
}

/** pip takes a path from the working folder. Where there is no such file, it is taken from beside its list. */
function asPipReadsIt({ text, editable, path }: Requirement & { kind: 'path' }): string {
  const written = parseRequirement(text, editable);
  return written.kind === 'path' && existsSync(written.path) ? written.path : path;
}

function importsOf(file: string): string[] {
  return [...decodeFile(readFileSync(file)).matchAll(IMPORT)].flatMap(([, from, list = '', dynamic]) => {
    return from ?? dynamic ?? list.split(',').flatMap((item) => /\p{ID_Continue}+/u.exec(item)?.[0] ?? []);
  });
}
