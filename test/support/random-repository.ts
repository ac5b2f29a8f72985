// Seeded repositories with git's less usual features, and edits to make in them. Both are shell scripts.
import fc from 'fast-check';

const FOLDERS = ['', 'api/', 'api/build/', 'api/v1/', 'build/', 'docs/', 'docs/é x/', 'Data/'];
const NAMES = ['a.py', 'b.txt', 'run.sh', 'c.log', 'PAY.CSV', 'd.csv', 'e.bin', 'f.rot', ':odd[1]', 'é "q".txt'];
const RULES = [
  '*.log',
  '*.csv',
  'build/',
  '!build/',
  '/build',
  '!c.log',
  'api/v1/',
  '*/b.txt',
  '**/v1/*.py',
  'data',
  '*.t?t',
];
const ATTRIBUTES = ['* text=auto', '*.txt text eol=crlf', 'api/*.py eol=crlf', '*.rot filter=rot', '*.bin -text'];

const quoted = (text: string) => `'${text.replaceAll("'", `'\\''`)}'`;
const path = fc.tuple(fc.constantFrom(...FOLDERS), fc.constantFrom(...NAMES)).map((parts) => parts.join(''));
const some = <T>(each: fc.Arbitrary<T>, minLength: number, maxLength: number) =>
  fc.array(each, { minLength, maxLength });
const lines = (all: string[]) => `printf '%s\\n' ${all.map(quoted).join(' ')}`;

function writing(name: string, seed: number): string {
  const content = name.endsWith('.bin')
    ? `printf '\\0\\377${seed}\\r\\n'`
    : `seq ${seed} ${seed + 19} | sed 's/^/line /'`;
  return `mkdir -p -- "$(dirname -- ${quoted(name)})"; ${content} >${quoted(name)}`;
}

/** Each picks one of the files that are there, by its place among them. */
const edit = fc.tuple(fc.nat(7), fc.nat(99), path, fc.nat(9999)).map(([kind, place, other, seed]) => {
  const pick = `f=$(git ls-files -z | tr '\\0' '\\n' | grep -v '^\\.git\\|/\\.git\\|^sub$\\|^sub/\\|\\.rot$' | awk '{ all[NR] = $0 } END { if (NR) print "./" all[${place} % NR + 1] }')`;
  const acts = [
    `sed -i '3s/line/edit ${seed}/' "$f"`,
    `sed -i '9s/line/edit ${seed}/' "$f"; git add -f "$f"`,
    'rm "$f"',
    `mv "$f" "\${f%/*}/${seed}\${f##*/}"`,
    `sed -i '5s/line/moved/' "$f"; mv "$f" "\${f%/*}/${seed}\${f##*/}"`,
    'chmod +x "$f"',
  ];
  const made = other.replace(/^api\//, '').replace(/\.rot$/, '.new');
  return kind < acts.length
    ? `${pick}; if [ -f "$f" ]; then ${acts[kind]}; fi`
    : `[ -e ${quoted(made)} ] || { ${writing(made, seed)}; }`;
});

const feature = fc.constantFrom(
  'git update-index --split-index',
  'git update-index --index-version 4',
  'git config core.ignorecase true',
  'git config core.untrackedCache true; git status >/dev/null',
  'git gc -q',
  'git sparse-checkout set api Data',
  'git sparse-checkout set --sparse-index api docs',
  'echo x >api/soon.md; git add -fN api/soon.md',
  'echo more >>api/keep.md; git stash -q',
  'echo "*.sh" >>"$(git rev-parse --git-common-dir)/info/exclude"',
  `git init -q --object-format=$(git rev-parse --show-object-format) ../module; mkdir -p ../module/build; echo x >../module/build/kept.log
   git -C ../module add -A; git -C ../module commit -qm one; git submodule -q add -f ../module sub; git commit -qm sub; echo y >sub/new.log`,
);

export const repositories = fc
  .record({
    hash: fc.constantFrom('sha1', 'sha1', 'sha256'),
    autocrlf: fc.constantFrom('false', 'false', 'true', 'input'),
    committed: some(path, 6, 14),
    forced: some(path, 0, 2),
    untracked: some(path, 2, 8),
    rules: some(fc.tuple(fc.constantFrom('', '', 'api/', 'docs/'), some(fc.constantFrom(...RULES), 1, 3)), 0, 3),
    attributes: fc.subarray(ATTRIBUTES),
    features: fc.uniqueArray(feature, { maxLength: 3 }),
    isLinked: fc.constantFrom(false, false, true),
    part: fc.constantFrom('', '', 'api'),
    before: some(edit, 0, 3),
    after: some(edit, 2, 6),
  })
  .map(
    ({ hash, autocrlf, committed, forced, untracked, rules, attributes, features, isLinked, part, before, after }) => ({
      /** From the folder in which `script` runs: the top of the checkout. */
      top: isLinked ? 'linked' : 'main',
      part,
      script: [
        `git init -q -b main --object-format=${hash} main; cd main; git config core.autocrlf ${autocrlf}; git config core.safecrlf false`,
        "for way in clean smudge; do git config filter.rot.$way 'tr a-z n-za-m'; done",
        `mkdir api docs; echo keep >api/keep.md; git add api; ${lines(['# Attributes', ...attributes])} >.gitattributes`,
        ...rules.map(([folder, all]) => `${lines(all)} >>${folder}.gitignore`),
        ...[...committed, ...forced].map((name, index) => writing(name, index * 100)),
        `git add -A; git --literal-pathspecs add -f -- api/keep.md ${forced.map(quoted).join(' ')}; git commit -qm first`,
        // So that the files have the line ends that a checkout gives them.
        'git ls-files -z | grep -zv "^.gitattributes" | xargs -0 rm --; git checkout -q -- .',
        ...(isLinked ? ['git worktree add -q ../linked; cd ../linked'] : []),
        ...features,
        ...untracked.map(
          (name, index) =>
            `[ -e ${quoted(name)} ] || { ${writing(name.replace(/\.rot$/, '.new'), 5000 + index * 100)}; }`,
        ),
        ...before.map((each) => each.replace('git add -f "$f"', '$& || true')),
      ].join('\n'),
      edits: after.map((each) => each.replace('; git add -f "$f"', '')).join('\n'),
    }),
  );
