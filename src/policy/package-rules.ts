import { packageJson } from '../base/package.ts';
import type { Policy } from './schema.ts';

/** A library imports `needs` only when code uses one of the words: as an attribute, a module, a string or a string's extension. */
export interface Helper {
  with: string;
  words: string[];
  needs: string;
}

interface Catalogue {
  helpers: Helper[];
  /** Packages that are imported by their own name, with `_` for `-`. */
  same_name: string[];
  /** Import names, each with the package that provides it. */
  imports: Record<string, string>;
  /** Trusted as dependencies or by name, but never installed for an import. */
  dependencies: string[];
}

export function normalName(name: string): string {
  return name.toLowerCase().replace(/[-_.]+/g, '-');
}

/** Which packages are allowed, which need no confirmation, and which one stands behind an import. */
export class PackageRules {
  readonly byImport: ReadonlyMap<string, string>;
  readonly helpers: Helper[];
  /** As the policy is now. */
  readonly allowsSourceBuilds: () => boolean;
  readonly #listed: Set<string>;
  readonly #trusted: RegExp[];
  readonly #allow: RegExp[] | undefined;
  readonly #deny: RegExp[];

  constructor(policy: Policy['packages']) {
    const catalogue = packageJson<Catalogue>('policies/packages.json');
    const same = catalogue.same_name.map((name): [string, string] => [name.replaceAll('-', '_'), name]);
    this.byImport = new Map([...same, ...Object.entries(catalogue.imports)]);
    this.helpers = catalogue.helpers;
    this.allowsSourceBuilds = () => policy.source_builds;
    this.#listed = new Set([...this.byImport.values(), ...catalogue.dependencies].map(normalName));
    this.#trusted = policy.trusted.map(pattern);
    this.#allow = policy.allow?.map(pattern);
    this.#deny = policy.deny.map(pattern);
  }

  /** An entry of our own list, which may name an extra. */
  isListed(requirement: string): boolean {
    return this.#listed.has(normalName(requirement));
  }

  isTrusted(name: string): boolean {
    return this.isListed(name) || matches(this.#trusted, name);
  }

  isAllowed(name: string): boolean {
    return !matches(this.#deny, name) && (!this.#allow || matches(this.#allow, name));
  }
}

function pattern(text: string): RegExp {
  return new RegExp(
    `^${normalName(text)
      .replace(/[^a-z0-9*-]/g, '\\$&')
      .replace(/\*+/g, '.*')}$`,
  );
}

function matches(patterns: RegExp[], name: string): boolean {
  return patterns.some((each) => each.test(normalName(name)));
}
