export interface Launch {
  command: string;
  args: string[];
  env?: Record<string, string>;
}

/** An option of `serve`, with its value. */
interface Option {
  name: string;
  value: string | undefined;
  words: string[];
}

/**
 * The new arguments, with what only the earlier ones name: options of `serve`, and the variables that stand before the
 * command under WSL. A folder that is named again loses its earlier grant, and a host joins the earlier ones.
 */
export function withEarlierArguments(args: string[], earlier: string[]): { args: string[]; kept: string[] } {
  const named = optionsOf(args);
  const isShare = ({ name }: Option): boolean => name === 'share' || name === 'writable';
  const replaces = (one: Option, old: Option): boolean =>
    (one.name === old.name && (one.name !== 'allow-host' || one.value === old.value)) ||
    (isShare(one) && isShare(old) && one.value === old.value);
  const options = optionsOf(earlier).flatMap((old) => (named.some((one) => replaces(one, old)) ? [] : old.words));
  const at = args.indexOf('/usr/bin/env') + 1;
  const variables = (at > 0 ? earlier.slice(0, earlier.indexOf('serve')) : []).filter((word) => {
    const name = /^\w+=/.exec(word)?.[0];
    return name && !args.some((each) => each.startsWith(name));
  });
  return { args: [...args.slice(0, at), ...variables, ...args.slice(at), ...options], kept: options };
}

function optionsOf(args: string[]): Option[] {
  const words = args.includes('serve') ? args.slice(args.indexOf('serve') + 1) : [];
  return words.flatMap((word, at) => {
    const [, name, inline] = /^--(?:no-)?([^=]+)(?:=(.*))?$/s.exec(word) ?? [];
    const next = inline === undefined && !words[at + 1]?.startsWith('--') ? words[at + 1] : undefined;
    return name ? { name, value: inline ?? next, words: next === undefined ? [word] : [word, next] } : [];
  });
}
