import { matchesWildcard } from '../base/text.ts';

const DECODINGS = 4;
/** A segment that some server takes for a step up, also before parameters, and a character that some cut at. */
// oxlint-disable-next-line no-control-regex
const AMBIGUOUS = /[/\\]\s*\.[.\s]*([/\\;?#]|$)|[\x00-\x1f\x7f]/;

/** Whether a path fits one of the patterns, however often and in whatever way the upstream decodes it. */
export function fitsPath(patterns: string[], path: string): boolean {
  const readings = readingsOf(path);
  if (!readings || !path.startsWith('/') || readings.some((each) => AMBIGUOUS.test(each.normalize('NFKC'))))
    return false;
  return patterns.some((pattern) => {
    const spellings = [pattern, encodeURI(pattern.toWellFormed()), ...(readingsOf(pattern) ?? [])];
    // What follows `;`, or a `?` or `#` that was escaped, may be no part of the path to the upstream.
    return readings
      .flatMap((each) => [each, each.replace(/[?#].*/s, ''), each.replace(/;[^/]*/g, '')])
      .every((each) => spellings.some((spelling) => matchesWildcard(spelling, each)));
  });
}

/** As it is, and after each round of decoding. Undefined if that is not UTF-8, or does not come to an end. */
function readingsOf(path: string): string[] | undefined {
  const readings = [path];
  for (let last = path; /%([0-9a-f]{2}|u[0-9a-f]{4})/i.test(last); readings.push(last)) {
    if (readings.length > DECODINGS || /%u[0-9a-f]{4}/i.test(last)) return undefined;
    try {
      last = last.replace(/(%[0-9a-f]{2})+/gi, decodeURIComponent);
    } catch {
      return undefined;
    }
  }
  return readings;
}
