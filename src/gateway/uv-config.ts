import { parse as parseToml } from 'smol-toml';
import { z } from 'zod';
import { messageOf, PymcpError } from '../base/errors.ts';
import { readTextIfThere } from '../base/files.ts';
import type { Environment } from '../policy/settings.ts';

export interface UvConfig {
  /** The main index that a variable names, and the one that a file does. */
  fromVariable: string | undefined;
  fromFile: string | undefined;
  extraIndexes: string[];
  noIndex: boolean;
  insecureHosts: string[];
}

const index = z.object({
  url: z.string(),
  name: z.string().optional(),
  default: z.boolean().optional(),
  explicit: z.boolean().optional(),
});
const options = z
  .object({
    'index-url': z.string(),
    'extra-index-url': z.array(z.string()),
    'no-index': z.boolean(),
    'allow-insecure-host': z.array(z.string()),
    index: z.array(index),
  })
  .partial();
const document = options.extend({ pip: options.optional() });

/** An earlier file wins, and lists add up, as in uv. Named indexes get the credentials of their variables. */
export function readUvConfig(files: string[], env: Environment): UvConfig {
  const configs = files.map(readFile);
  const listed = configs.flatMap((config) => config.index ?? []).filter((each) => !each.explicit);
  const located = ({ name, url }: z.output<typeof index>): string => withLogin(url, name, env);
  const inVariable = (text: string | undefined): string[] =>
    words(text).map((word) => {
      const [, name, url = word] = /^([\w.-]+)=(https?:.*)$/i.exec(word) ?? [];
      return located({ name, url });
    });
  const main = listed.find((each) => each.default);
  return {
    fromVariable: inVariable(env.UV_DEFAULT_INDEX || env.UV_INDEX_URL)[0],
    fromFile: main ? located(main) : configs.find((config) => config['index-url'])?.['index-url'],
    extraIndexes: [
      ...inVariable(env.UV_INDEX),
      ...inVariable(env.UV_EXTRA_INDEX_URL),
      ...listed.filter((each) => !each.default).map(located),
      ...configs.flatMap((config) => config['extra-index-url'] ?? []),
    ],
    noIndex: configs.find((config) => config['no-index'] !== undefined)?.['no-index'] ?? false,
    insecureHosts: [...words(env.UV_INSECURE_HOST), ...configs.flatMap((each) => each['allow-insecure-host'] ?? [])],
  };
}

export function words(text: string | undefined): string[] {
  return text?.split(/\s+/).filter(Boolean) ?? [];
}

function readFile(file: string): z.output<typeof options> {
  try {
    const { pip, ...top } = document.parse(parseToml(readTextIfThere(file) ?? ''));
    return { ...top, ...pip };
  } catch (error) {
    const issue = error instanceof z.ZodError ? error.issues[0] : undefined;
    const why = issue ? `${issue.path.join('.')}: ${issue.message}` : messageOf(error).split('\n')[0];
    throw new PymcpError('invalid_setting', `${file} cannot be read: ${why}`);
  }
}

function withLogin(address: string, name: string | undefined, env: Environment): string {
  const prefix = `UV_INDEX_${name?.toUpperCase().replace(/[^A-Z0-9]/g, '_')}`;
  const [username = '', password = ''] = [env[`${prefix}_USERNAME`], env[`${prefix}_PASSWORD`]];
  if (!name || !(username || password) || !URL.canParse(address)) return address;
  const url = new URL(address);
  if (username) url.username = encodeURIComponent(username);
  if (password) url.password = encodeURIComponent(password);
  return url.href;
}
