import { join } from 'node:path';
import { PymcpError } from '../../base/errors.ts';
import { readTextIfThere } from '../../base/files.ts';
import { LOCAL } from '../../policy/profile.ts';
import type { Settings } from '../../policy/settings.ts';

export interface Pair {
  principal: string;
  token: string;
}

const PAIR = /^([A-Za-z0-9][\w.@-]{0,63})\s*:\s*([\x21-\x7e]+)$/;

/** The digest, if that is what the file has in place of the token. */
export function storedDigest(token: string): Buffer | undefined {
  return /^sha256:[0-9a-f]{64}$/i.test(token) ? Buffer.from(token.slice('sha256:'.length), 'hex') : undefined;
}

export function tokenFile({ env, stateDir }: Settings): string {
  return env.PYMCP_TOKENS_FILE || join(stateDir, 'tokens');
}

/** `principal:token`, by lines or commas. A problem names the place and never the text, which may be a token. */
export function parsePairs(text: string, source: string): { pairs: Pair[]; problems: string[] } {
  const pairs: Pair[] = [];
  const problems: string[] = [];
  for (const [index, line] of text.split('\n').entries()) {
    for (const entry of line
      .replace(/(^|\s)#.*/, '')
      .split(',')
      .map((each) => each.trim())
      .filter(Boolean)) {
      const [, principal, token] = PAIR.exec(entry) ?? [];
      if (principal && token && !/:sha256:[0-9a-f]{64}$/i.test(token)) pairs.push({ principal, token });
      else problems.push(`${source}:${index + 1}: write \`principal:token\`, one to a line, with no space in either.`);
    }
  }
  return { pairs, problems };
}

/** What the command line sends: PYMCP_TOKEN, or else the local server's own. */
export function ownToken(settings: Settings): string {
  const { PYMCP_TOKEN: given, PYMCP_TOKENS: listed = '' } = settings.env;
  const all = given ? [] : parsePairs(`${listed}\n${readTextIfThere(tokenFile(settings)) ?? ''}`, '').pairs;
  const pairs = all.filter(({ token }) => !storedDigest(token));
  const token =
    given?.trim() ||
    (pairs.find(({ principal }) => principal === LOCAL) ?? (pairs.length === 1 ? pairs[0] : undefined))?.token;
  if (token && /^[\x21-\x7e]+$/.test(token)) return token;
  throw new PymcpError('unauthorized', 'There is no token to send.', "Set PYMCP_TOKEN to one of the server's tokens.");
}
