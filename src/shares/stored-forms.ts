// A copy has none of the host's filters, so `git checkout` there writes what git stores, and not the file itself.

/** Git LFS, git-annex and git-crypt. */
const STORED =
  /^(version https:\/\/(git-lfs|hawser)\.github\.com\/spec\/v1\r?\n|\/annex\/objects\/\S+\s*$|.GITCRYPT.)/s;
const POINTER_BYTES = 1024;
/** What git-crypt adds. */
const HEADER_BYTES = 22;

/** By the sizes alone, so that few files have to be read. */
export function mayBeStoredForm(size: number, earlierSize: number): boolean {
  return size < POINTER_BYTES || size === earlierSize + HEADER_BYTES;
}

export function isStoredForm(start: Buffer): boolean {
  return STORED.test(start.toString('latin1', 0, POINTER_BYTES));
}
