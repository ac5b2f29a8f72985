import { decodeFile } from '../base/encodings.ts';

// The repository that is made for a subfolder has no folders above it, so their rules are moved down into it. That is for
// git in the sandbox. What is imported and written back, git on the host decides from the files themselves.

/** The lines of a `.gitignore` or `.gitattributes`, as they hold in the folder at that path below it. */
export function seenFrom(path: string, file: Buffer | undefined, kind: 'ignore' | 'attributes'): string {
  const form = kind === 'ignore' ? /^(!?)(.*?)(\/? *)$/ : /^\s*("?)((?<=")(?:[^"\\]|\\.)*|\S*)(.*)$/;
  const lines = decodeFile(file ?? Buffer.alloc(0))
    .split(/\r?\n/)
    .filter((line) => /^[^#]/.test(line));
  return lines
    .flatMap((line) => {
      const [, before = '', pattern = '', after = ''] = form.exec(line) ?? [];
      if (!pattern.includes('/')) return `${line}\n`;
      const rests = remainders(pattern.replace(/^\//, '').split('/'), path.split('/'));
      return [...new Set(rests)].map((rest) => `${before}/${rest}${after}\n`);
    })
    .join('');
}

/** What is left of a pattern once it has matched these folders, in each way that it can. */
function remainders(pattern: string[], folders: string[]): string[] {
  let places = new Set([0]);
  for (const folder of folders) {
    const next = new Set<number>();
    for (const place of places) {
      if (pattern[place] === '**') {
        next.add(place);
        places.add(place + 1);
      } else if (place < pattern.length && matches(pattern[place] ?? '', folder)) next.add(place + 1);
    }
    places = next;
  }
  return [...places].filter((place) => place < pattern.length).map((place) => pattern.slice(place).join('/'));
}

/** It never backtracks. */
function matches(pattern: string, name: string): boolean {
  const characters = Array.from(name);
  let ends = [0];
  for (const [piece] of pattern.matchAll(/\[[!^]?\]?[^\]]*\]|\\?./gsu)) {
    const first = Math.min(...ends);
    ends =
      piece === '*'
        ? [...characters.keys(), characters.length].filter((at) => at >= first)
        : ends.filter((at) => at < characters.length && fits(piece, characters[at] ?? '')).map((at) => at + 1);
  }
  return ends.includes(characters.length);
}

function fits(piece: string, character: string): boolean {
  const [, not, members] = /^\[([!^]?)(.+)\]$/s.exec(piece) ?? [];
  if (members === undefined) return piece === '?' || piece.replace(/^\\/, '') === character;
  const ranges = [...members.matchAll(/(.)(?:-(.))?/gsu)];
  return ranges.some(([, low = '', high = low]) => low <= character && character <= high) === !not;
}
