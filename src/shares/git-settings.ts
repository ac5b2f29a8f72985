import { askGit, fieldsOf, type Hash, type Setting } from './git.ts';

/** How git compares and lists files. Each is one word, wherever it is set. */
const BEHAVIOUR =
  /^(core\.(filemode|autocrlf|eol|symlinks|ignorecase|precomposeunicode|quotepath|sparsecheckout(cone)?)|status\.(showuntrackedfiles|renames|relativepaths)|diff\.(renames|ignoresubmodules)|submodule\..*\.ignore|sparse\.\w+|index\.sparse)$/s;
/** The files of rules that hold in every repository. */
const RULE_FILES = /^core\.(excludesfile|attributesfile)$/;
const IDENTITY = /^user\.(name|email)$/;
/** What a copy keeps of the repository's own file. All else can run a program, or hold a login. */
const OWN =
  /^(core\.repositoryformatversion|extensions\.(objectformat|refstorage|partialclone)|branch\..*\.(remote|merge)|(remote|submodule)\..*\.(url|fetch|active|promisor)|submodule\.active)$/s;

/** The settings that hold in a repository, and the part of them that is safe to pass on. */
export class GitSettings {
  /** With the person's and the system's, and whatever they include. */
  readonly #all: Setting[];
  readonly #own: Setting[];

  private constructor(all: Setting[], own: Setting[]) {
    [this.#all, this.#own] = [all, own];
  }

  /** `own` is the content of the repository's files of settings. */
  static async read(gitDir: string, own: Buffer): Promise<GitSettings> {
    const [all, parsed] = await Promise.all([
      askGit([`--git-dir=${gitDir}`, 'config', '--list', '-z']),
      askGit([`--git-dir=${gitDir}`, 'config', '--list', '-z', '--no-includes', '--file=-'], own),
    ]);
    return new GitSettings(settingsIn(all), settingsIn(parsed));
  }

  get hash(): Hash {
    return this.#own.some(([key, value]) => key === 'extensions.objectformat' && value === 'sha256')
      ? 'sha256'
      : 'sha1';
  }

  get(key: string): string | undefined {
    return [...this.#own, ...this.#all].findLast(([each]) => each === key)?.[1];
  }

  isOn(key: string): boolean {
    return /^(true|yes|on|1)$/i.test(this.get(key) ?? '');
  }

  /** For our own git on the host. */
  forHost(): Setting[] {
    return [...this.#format(), ...this.#behaviour(), ...this.#all.filter(([key]) => RULE_FILES.test(key))];
  }

  /** `asPerson` also passes on the name and address that are set outside the repository. */
  forCopy({ asPerson, withHistory }: { asPerson: boolean; withHistory: boolean }): Setting[] {
    const kept = this.#own.filter(([key]) => OWN.test(key)).map((each) => each.map(withoutLogin) as Setting);
    return [
      ...(withHistory ? kept : this.#format()),
      ...this.#behaviour().filter(([key]) => withHistory || !key.includes('sparse')),
      ...new Map([...this.#own, ...(asPerson ? this.#all : [])].filter(([key]) => IDENTITY.test(key))),
      // The index may have one, which is good for the host's folder alone.
      ['core.untrackedcache', 'false'],
    ];
  }

  #format(): Setting[] {
    if (this.hash === 'sha1') return [['core.repositoryformatversion', '0']];
    return [
      ['core.repositoryformatversion', '1'],
      ['extensions.objectformat', this.hash],
    ];
  }

  #behaviour(): Setting[] {
    return [
      ...new Map(
        [...this.#own, ...this.#all].filter(([key, value]) => BEHAVIOUR.test(key) && /^\w{0,12}$/.test(value)),
      ),
    ];
  }
}

function settingsIn(listing: Buffer): Setting[] {
  return fieldsOf(listing).map((field) => {
    const [, key = '', value = 'true'] = /^([^\n]*)(?:\n(.*))?$/s.exec(field) ?? [];
    return [key, value];
  });
}

function withoutLogin(text: string): string {
  return text.replace(/(?<=:\/\/)(?:.*@)?([^?\s]*)(?:\?\S*?(?=\.\w+$|$))?/s, '$1');
}
