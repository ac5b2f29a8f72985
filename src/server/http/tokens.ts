import { createHash, timingSafeEqual } from 'node:crypto';
import { existsSync, statSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { messageOf, PymcpError } from '../../base/errors.ts';
import { randomName, readTextIfThere, writeDurably } from '../../base/files.ts';
import type { Core } from '../../core/core.ts';
import { LOCAL } from '../../policy/profile.ts';
import { type Pair, parsePairs, storedDigest, tokenFile } from './token-file.ts';

const SHORT = 16;
const digestOf = (token: string): Buffer => createHash('sha256').update(token).digest();

export function bearerOf(authorization: string | undefined): string | undefined {
  return /^Bearer +(\S+) *$/i.exec(authorization ?? '')?.[1];
}

/** The fixed tokens. The file is looked at for each request, so a revoked token fails at once. */
export class Tokens {
  readonly #core: Core;
  readonly #fixed: Pair[];
  readonly #file: string | undefined;
  #known: { principal: string; digest: Buffer }[] = [];
  #stamp: string | undefined;
  #failure: string | undefined;

  constructor(core: Core) {
    const { env } = core.settings;
    const fixed = parsePairs(env.PYMCP_TOKENS ?? '', 'PYMCP_TOKENS');
    this.#core = core;
    this.#fixed = fixed.pairs;
    this.#file = env.PYMCP_TOKENS_FILE || fixed.pairs.length === 0 ? tokenFile(core.settings) : undefined;
    if (this.#file && fixed.problems.length === 0 && !existsSync(this.#file)) this.#generate(this.#file);
    const problems = [...fixed.problems, ...this.#reload()];
    if (problems.length > 0) throw new PymcpError('invalid_setting', problems.join('\n'));
  }

  /** Compares with every token, each in constant time. */
  principalOf({ headers: { authorization } }: Pick<IncomingMessage, 'headers'>): string | undefined {
    this.#refresh();
    const token = bearerOf(authorization);
    if (token === undefined) return undefined;
    const digest = digestOf(token);
    return this.#known.reduce<string | undefined>(
      (found, each) => (timingSafeEqual(each.digest, digest) ? each.principal : found),
      undefined,
    );
  }

  /** Gives what tells whether the token has been good ever since. One that is revoked and put back has not. */
  watch(request: Pick<IncomingMessage, 'headers'>): () => boolean {
    const [principal, digest] = [this.principalOf(request), digestOf(bearerOf(request.headers.authorization) ?? '')];
    const entry = this.#known.find((each) => each.principal === principal && each.digest.equals(digest));
    return () => {
      this.#refresh();
      return this.#known.some((each) => each === entry);
    };
  }

  has(principal: string): boolean {
    this.#refresh();
    return this.#known.some((each) => each.principal === principal);
  }

  #generate(file: string): void {
    if (this.#core.settings.env.PYMCP_TOKENS_FILE)
      throw new PymcpError('invalid_setting', `PYMCP_TOKENS_FILE is ${file}, which does not exist.`);
    writeDurably(
      file,
      `# pymcp tokens, format 1: one principal:token to a line. A change takes effect at once.\n${LOCAL}:${randomName(24)}\n`,
    );
    this.#core.log.info('A token was generated. `pymcp token` prints it.', { file });
  }

  #refresh(): void {
    for (const problem of this.#reload()) this.#core.log.error(problem);
  }

  /** What cannot be read admits nobody: a slip in the file must not keep a revoked token alive. */
  #reload(): string[] {
    let listed: ReturnType<typeof parsePairs>;
    try {
      const found = this.#file ? statSync(this.#file, { throwIfNoEntry: false }) : undefined;
      const stamp = `${found?.ino} ${found?.size} ${found?.ctimeMs}`;
      if (stamp === this.#stamp) return [];
      listed = parsePairs((this.#file && readTextIfThere(this.#file)) ?? '', this.#file ?? '');
      [this.#stamp, this.#failure] = [stamp, undefined];
    } catch (error) {
      // The next request tries again: the cause can pass without the file changing.
      if (this.#failure === messageOf(error)) return [];
      [this.#stamp, this.#failure] = [undefined, messageOf(error)];
      listed = { pairs: [], problems: [`The token file cannot be read: ${messageOf(error)}`] };
    }
    const pairs = [...this.#fixed, ...listed.pairs].map((pair) => ({
      ...pair,
      digest: storedDigest(pair.token) ?? digestOf(pair.token),
    }));
    const shared = pairs.filter(({ principal, digest }) =>
      pairs.some((other) => other.digest.equals(digest) && other.principal !== principal),
    );
    for (const { token } of pairs) this.#core.secrets.addWhole(token);
    const weak = pairs.filter(({ token }) => token.length < SHORT).map(({ principal }) => principal);
    if (weak.length > 0)
      this.#core.log.warn(`A token of fewer than ${SHORT} characters can be guessed.`, { principals: weak });
    this.#known = pairs
      .filter((pair) => !shared.includes(pair))
      .map(
        (pair) =>
          this.#known.find(({ principal, digest }) => principal === pair.principal && digest.equals(pair.digest)) ??
          pair,
      );
    return [
      ...listed.problems,
      ...(shared.length > 0 ? [`${shared.map(({ principal }) => principal).join(' and ')} have the same token.`] : []),
    ];
  }
}
