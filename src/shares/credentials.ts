import { decodeFile } from '../base/encodings.ts';
import { folded } from './paths.ts';

const anyOf = (...patterns: string[]): RegExp => new RegExp(`(^|/)(${patterns.join('|')})$`);

const BY_NAME = anyOf(
  String.raw`\.(ssh|aws|gnupg|kube|azure|password-store)|\.config/(gcloud|gh)|\.docker/config\.json`,
  String.raw`[^/]*\.env|\.env[._-][^/]*|\.dev\.vars`,
  String.raw`[._]netrc|\.(pypirc|git-credentials|pgpass|my\.cnf|htpasswd|vault-token|s3cfg|boto|databrickscfg)`,
  String.raw`id_(rsa|dsa|ecdsa|ed25519)(_sk)?|kubeconfig`,
  String.raw`[^/]*\.(key|p12|pfx|ppk|jks|keystore|kdbx|tfstate|tfstate\.backup|tfvars)`,
  String.raw`\.?(credentials|secrets?|token)\.(json|ya?ml|toml|ini|txt)|client_secret[^/]*\.json`,
);
const EXAMPLE = /[._-](example|sample|template|dist|defaults)([._-]|$)/;
const PRIVATE_KEY = /^-----BEGIN [A-Z ]*PRIVATE KEY|"private_key"\s*:\s*"-----BEGIN|^aws_secret_access_key/m;

/** Files that hold a credential only sometimes, and the sign of one. */
const BY_CONTENT: [name: RegExp, sign: RegExp][] = [
  [anyOf(String.raw`\.(envrc|npmrc|yarnrc\.yml)`), /(key|token|secret|passw|_auth)\w*\s*[=:]\s*["']?[^\s$"']/i],
  [
    /(^|\/)\.git\/(.*\/)?config(\.worktree)?$/,
    /https?:\/\/[^/\s]*@|^\s*(extraheader|\w*(token|pass)\w*)\s*=|password=/im,
  ],
  [anyOf(String.raw`[^/.]+|[^/]*\.(pem|json|asc|p8|priv)|id_[^/]*|[^/]*key[^/]*\.txt`), PRIVATE_KEY],
];

/** What editors, file managers and people add to the name of a copy. */
const COPY_MARKS =
  /(?<=^|\/)#(?=[^/]*#$)|(#|~|\.(bak|backup|old|orig|save|swp)\d{0,8}){1,4}$|( -)? (copy|\(\d+\))( \d+)?(?=(\.\w+)?$)/g;

/** A larger file is not read for a sign. */
export const CREDENTIAL_BYTES = 64 << 10;

export function hasCredentialName(path: string): boolean {
  const plain = path.split('/').slice(-2).map(folded).join('/');
  return (
    [plain, plain.replace(COPY_MARKS, '')].some((name) => BY_NAME.test(name)) &&
    !EXAMPLE.test(plain.slice(plain.indexOf('/') + 1))
  );
}

/** `read` gives a file's bytes, or nothing if it has more than CREDENTIAL_BYTES. It is called only if they decide. */
export function isCredential(path: string, read: () => Buffer | undefined): boolean {
  if (hasCredentialName(path)) return true;
  const sign = BY_CONTENT.find(([name]) => name.test(path.toLowerCase().replace(COPY_MARKS, '')))?.[1];
  const content = sign && read();
  if (!sign || !content) return false;
  // Only UTF-16 needs decoding for these signs to show.
  return sign.test(content[0] === 0xff || content[0] === 0xfe ? decodeFile(content) : content.toString().trimStart());
}
