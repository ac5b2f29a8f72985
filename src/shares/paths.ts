import { isAbsolute, relative, sep } from 'node:path';

// Relative paths, with `/` between their parts. The empty one is the folder itself.

export function joined(...parts: string[]): string {
  return parts.filter(Boolean).join('/');
}

export function parentOf(path: string): string {
  return path.slice(0, Math.max(0, path.lastIndexOf('/')));
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

export function isInside(path: string, folder: string): boolean {
  return folder === '' || path === folder || path.startsWith(`${folder}/`);
}

export function relativeTo(folder: string, path: string): string {
  return folder === '' ? path : path.slice(folder.length + 1);
}

/** From the outermost folder down to the path itself. */
export function chainOf(path: string): string[] {
  return path === '' ? [] : [...chainOf(parentOf(path)), path];
}

/** Parents first, and all of a folder together. */
export function inWalkOrder(one: string, other: string): number {
  return one.replaceAll('/', '\0') < other.replaceAll('/', '\0') ? -1 : 1;
}

/** One spelling for the names that macOS or Windows would take for the same. */
export function folded(name: string): string {
  return name
    .normalize('NFKC')
    .replace(/\p{Default_Ignorable_Code_Point}/gu, '')
    .toUpperCase()
    .toLowerCase()
    .replace(/(?<=[^. ])[. ]+$/, '');
}

export function isGitFolder(name: string): boolean {
  return /^(\.git|git~1)(:|$)/.test(folded(name));
}

/** From a folder of the host to a path, both whole. Undefined if the path is not in the folder. */
export function pathBetween(folder: string, path: string): string | undefined {
  const way = relative(folder, path);
  return way === '..' || way.startsWith(`..${sep}`) || isAbsolute(way) ? undefined : way.replaceAll(sep, '/');
}
