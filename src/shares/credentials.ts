import { decodeFile } from '../base/encodings.ts';
import { MB } from '../base/text.ts';
import { folded } from './paths.ts';

const anyOf = (...patterns: string[]): RegExp => new RegExp(`(^|/)(${patterns.join('|')})$`);
const anySign = (...signs: RegExp[]): RegExp => new RegExp(signs.map(({ source }) => source).join('|'), 'm');

/** Matched against a path's last two parts, in lower case. */
const BY_NAME = anyOf(
  // Folders in which a tool keeps its logins.
  String.raw`\.(ssh|aws|gnupg|kube|azure|oci|password-store|secrets|kaggle|snowflake|snowsql)`,
  String.raw`\.config/(gcloud|gh|hub|glab-cli|github-copilot|rclone|doctl|hcloud|op|sops|stripe|kaggle|earthengine|gspread)`,
  // Variables.
  String.raw`[^/]*\.env|\.env[._-][^/]*|\.dev\.vars|\.?renviron(\.[^/]*)?`,
  // Version control, packages and deployment.
  String.raw`[._]netrc|\.(pypirc|git-credentials|htpasswd|dockercfg|terraformrc|sentryclirc|ftpconfig)|\.docker/config\.json`,
  String.raw`\.vault-token|\.?vault[_-]pass(word)?(\.txt)?|credentials\.tfrc\.json|kubeconfig|wp-config\.php`,
  // Databases, storage and data services.
  String.raw`\.(pgpass|my\.cnf|mylogin\.cnf|s3cfg|passwd-s3fs|boto|databrickscfg)|pgpass\.conf|rclone\.conf`,
  String.raw`kaggle\.json|\.(httr-oauth|cdsapirc|ecmwfapirc|urs_cookies|planet\.json|modal\.toml|comet\.config)`,
  String.raw`\.?huggingface/(token|stored_tokens)|[^/]*_(accesskeys|credentials)\.csv|rootkey\.csv`,
  // Keys, key stores and a browser's logins.
  String.raw`id_(rsa|dsa|ecdsa|ed25519)(_sk)?|login data|logins\.json|key[34]\.db|cookies\.sqlite|wallet\.dat`,
  String.raw`[^/]*\.(key|p12|pkcs12|pfx|ppk|jks|keystore|keytab|kdbx|kubeconfig|publishsettings)`,
  String.raw`[^/]*\.(tfstate|tfstate\.backup|tfvars|tfvars\.json)`,
  // What people call such a file themselves.
  String.raw`\.?(credentials|creds|secrets?|token|passwords?)\.(json|ya?ml|toml|ini|cfg|txt|pickle)|(credentials|passwords)\.csv`,
  String.raw`client_secret[^/]*\.json|[^/]*(api[_-]?keys?|access[_-]token)\.txt|\.([^/.]*[_-])?(token|api[_-]?key|password|secret)`,
);
const EXAMPLE = /[._-](example|sample|template|dist|defaults)([._-]|$)/;

/** A private key, or a token whose maker gives it a shape of its own. */
const KEY = anySign(
  /^[^\S\r\n\u2028\u2029]*-----BEGIN [A-Z ]*PRIVATE KEY|"private_key"\s*:\s*"-----BEGIN|^AGE-SECRET-KEY-1|^PrivateKey *= *\S{43}=/,
  /^aws_secret_access_key|^[^\S\r\n\u2028\u2029]*client-key-data: \S{40}|"refresh_token"\s*:\s*"[^"\s]{30}|^# Netscape HTTP Cookie File/,
  /\b(gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{60}|glpat-[\w-]{20}|hf_[A-Za-z]{34}\b|pypi-AgE[\w-]{50}|npm_[A-Za-z0-9]{36}\b)/,
  /\b(sk-(ant|proj|svcacct|or)-[\w-]{40}|sk-[A-Za-z0-9]{48}\b|[sr]k_live_\w{24}|xox[abp]-\d{8}[\w-]{20}|dapi[0-9a-f]{32})/,
);
/** A password or key that is written out, and not taken from a variable. */
const LOGIN = new RegExp(
  anySign(
    /(key|token|secret|passw|\bpwd|_auth)\w{0,40}["']?[ \t]*(=|:|<-)[ \t]*["']?(?!true|false|null)[^\s$"'{[<%]/,
    /<password>[^$<]|ClearTextPassword|\bBearer [\w.-]{12}|:\/\/[^/\s:@]{0,200}:[^/\s@$]{1,500}@/,
  ).source,
  'im',
);

/** Files that often hold a login, and the sign of one. */
const BY_CONTENT: [name: RegExp, sign: RegExp][] = [
  [
    anyOf(
      String.raw`\.(envrc|flaskenv|rprofile|(ba|z)shrc|zshenv|z?profile|bash_profile|rhistory|\w+_history)|bin/(post)?activate`,
      String.raw`\.(npmrc|yarnrc|yarnrc\.yml|condarc)|pip\.(conf|ini)|(?<!(locales?|i18n|lang|(^|/)[a-z]{2}(-[a-z]{2})?)/)auth\.(json|toml)|gradle\.properties|nuget\.config|\.m2/settings\.xml`,
      String.raw`env|credentials|profiles\.yml|connections\.toml|\.?pg_service\.conf|\.?odbc\.ini|\.dvc/config(\.local)?|clearml\.conf`,
      String.raw`\.?mcp\.json|\.claude\.json|claude_desktop_config\.json|local\.settings\.json|sftp\.json`,
    ),
    LOGIN,
  ],
  [
    /(^|\/)(\.git\/(.*\/)?config(\.worktree)?|\.gitconfig)$/,
    /https?:\/\/[^/\s]*@|^[^\S\r\n\u2028\u2029]*(extraheader|\w*(token|pass)\w*)\s*=|password=/im,
  ],
  // A database's settings, except for the placeholders of their templates.
  [
    anyOf(String.raw`[^/]*\.(ini|cnf)|(db|database)[^/]*\.(ya?ml|toml|json|cfg|conf|properties)`),
    /^[^\S\r\n\u2028\u2029]*"?\w*(password|passwd|pwd)"?[ \t]*[=:][ \t]*["']?[^\s$"'{<%]|:\/\/[^/\s:@]{0,200}:(?!pass(word)?@)[^/\s@$%{]{1,500}@/im,
  ],
  [
    anyOf(String.raw`(secrets?|credentials|creds|(api_?)?keys|local_settings)\.(py|r)`),
    /^\w*(key|token|secret|passw)\w*\s*(=|<-)\s*["'][^"'\s]{6}/im,
  ],
  // One value and nothing else, as compose's secrets are.
  [anyOf(String.raw`(secrets/[^/.]+|([^/.]*[_-])?(token|api[_-]?key|password|secret))(\.txt)?`), /^\S{6,2000}\s*$/],
];
/** Files that seldom hold a key, and are read for one. */
const MAY_HOLD_KEY = anyOf(
  String.raw`\.?[^/.]+|id_[^/]*|[^/]*(key|token|cookies)[^/]*\.txt`,
  String.raw`[^/]*\.(pem|json|ya?ml|toml|ini|cfg|conf|properties|asc|p8|priv|ovpn)`,
);

/** What editors, Jupyter, file managers and people add to the name of a copy. */
const COPY_MARKS =
  /(?<=^|\/)#(?=[^/]*#$)|(#|~|\.(bak|backup|old|orig|save|swp)\d{0,8}){1,4}$|(( -)? (copy|\(\d+\))( \d+)?|-checkpoint|-copy\d+)(?=(\.\w+)?$)/g;

/** Most of a large share: names that no rule here can match, so that a search need not try each. */
export const PLAIN_NAME =
  /^(?!id_|renviron|secret|cred|keys|api_?keys|local_settings)[\w-]+\.(pyi?|pyc|[cm]?js|[jt]sx?|go|rs|java|class|[cho]|[ch]pp|rb|md|rst|html|s?css|svg|png|jpe?g|gif|pdf|parquet|npy)$/i;

/** Whether a file with these signs has some of its own, besides that of a key. A shell's history is one. */
export function oftenHoldsLogin(signs: RegExp[]): boolean {
  return signs.some((sign) => sign !== KEY);
}

/** A larger file is not read for a sign. */
export function mostBytesFor(signs: RegExp[]): number {
  return oftenHoldsLogin(signs) ? 4 * MB : 64 << 10;
}

export function hasCredentialName(path: string): boolean {
  const plain = path.split('/').slice(-2).map(folded).join('/');
  const original = plain.replace(COPY_MARKS, '');
  return (
    (BY_NAME.test(plain) || (original !== plain && BY_NAME.test(original))) &&
    !EXAMPLE.test(plain.slice(plain.indexOf('/') + 1))
  );
}

/** What would show, in the content of a file with this path, that it is a credential. */
export function signsFor(path: string): RegExp[] {
  const original = path.toLowerCase().replace(COPY_MARKS, '');
  const tail = original.includes('.git/') ? original : original.split('/').slice(-2).join('/');
  const signs = BY_CONTENT.flatMap(([name, sign]) => (name.test(tail) ? sign : []));
  return signs.length > 0 || MAY_HOLD_KEY.test(tail) ? [...signs, KEY] : signs;
}

export function showsSign(content: Buffer, signs: RegExp[]): boolean {
  const text = decodeFile(content);
  return signs.some((sign) => sign.test(text));
}

/** `read` gives a file's bytes, or nothing if it has more than `most`. It is called only if they decide. */
export function isCredential(path: string, read: (most: number) => Buffer | undefined): boolean {
  if (hasCredentialName(path)) return true;
  const signs = signsFor(path);
  const content = signs.length > 0 && read(mostBytesFor(signs));
  return !!content && showsSign(content, signs);
}
