import { PymcpError } from '../base/errors.ts';

type Kind = 'text' | 'number' | 'boolean' | 'list';

/** The environment variables that stand for a policy key. */
export const policyVariables: Record<string, [key: string, kind: Kind]> = {
  MCP_ALLOW_SYSTEM_ACCESS: ['system_access', 'boolean'],
  PYMCP_STRUCTURED_OUTPUT: ['structured_output', 'boolean'],
  PYMCP_WAIT_SECS: ['wait_secs', 'number'],
  PYMCP_ERRORS_AS_RESULTS: ['errors_as_results', 'boolean'],
  PYMCP_IMAGE: ['image', 'text'],
  PYMCP_SHARES: ['shares', 'list'],
  PYMCP_WRITABLE: ['writable', 'list'],
  PYMCP_HIDE_SECRETS: ['hide_secrets', 'boolean'],
  PYMCP_MEMORY_MB: ['limits.memory_mb', 'number'],
  PYMCP_CPUS: ['limits.cpus', 'number'],
  PYMCP_DISK_MB: ['limits.disk_mb', 'number'],
  PYMCP_MAX_SESSIONS: ['sessions.max', 'number'],
  PYMCP_POOL_SIZE: ['sessions.pool_size', 'number'],
  PYMCP_PRELOAD: ['sessions.preload', 'list'],
  PYMCP_IDLE_SECS: ['sessions.idle_secs', 'number'],
  PYMCP_KEEP_VARIABLES: ['sessions.keep_variables', 'boolean'],
  PYMCP_RETENTION_DAYS: ['sessions.retention_days', 'number'],
  PYMCP_INDEX_URL: ['packages.index_url', 'text'],
  PYMCP_ALLOW_HOSTS: ['network.allow_hosts', 'list'],
  PYMCP_MAY_REQUEST: ['network.may_request', 'list'],
  PYMCP_CA_FILE: ['network.ca_file', 'text'],
  PYMCP_PASS_ENV: ['network.pass_env', 'list'],
  PYMCP_PROXY: ['network.proxy', 'text'],
  PYMCP_NO_PROXY: ['network.no_proxy', 'list'],
  PYMCP_PUBLIC_URL: ['http.public_url', 'text'],
  PYMCP_SERVER_NAMES: ['http.allowed_hosts', 'list'],
  PYMCP_PREVIEW_URL: ['http.preview_url', 'text'],
  PYMCP_AUDIT_STDERR: ['audit.stderr', 'boolean'],
};

/** The variables that say where things are, and so have no policy key. */
export const otherVariables: Record<string, string> = {
  PYMCP_POLICY: 'A preset (`default`, `strict`, `trusted`) or a policy file.',
  PYMCP_STATE_DIR: 'Session records, audit log and package cache. By default `~/.local/state/pymcp` on Linux.',
  PYMCP_INSTALLATION:
    "The name that marks this installation's volumes. By default it follows from the state folder's path.",
  PYMCP_BACKEND: 'Where sandboxes run: `docker` (the default) or `kubernetes`.',
  PYMCP_KUBERNETES_NAMESPACE: "The namespace of the sandboxes. By default the server's own, or its context's.",
  PYMCP_KUBERNETES_STORAGE_CLASS: "The storage class of the sessions' claims. By default the cluster's.",
  PYMCP_DOCKER_HOST:
    'The only engine to try, as `unix://PATH` or `tcp://HOST:PORT`. By default DOCKER_HOST, then those on this machine, the local Docker contexts among them.',
  PYMCP_LAUNCHER: 'The socket of a launcher, which the server then uses in place of an engine. Compose sets it.',
  PYMCP_RUNTIME:
    "The engine's name for gVisor. By default `runsc`, or else a runtime whose program is runsc. On Kubernetes, the RuntimeClass: by default `gvisor`.",
  PYMCP_CONDA_CHANNEL: 'The address of a mirror of conda-forge, from which `pymcp setup --python` takes CPython.',
  PYMCP_RUNSC_URL: "Where `pymcp setup` downloads gVisor's release from, for a mirror.",
  PYMCP_DEBIAN_MIRROR:
    "The Debian mirror that `pymcp setup` builds images from. By default this machine's, or Debian's.",
  PYMCP_TOKENS: "The HTTP server's `principal:token` pairs, separated by commas.",
  PYMCP_TOKENS_FILE: 'A file of such pairs, one to a line. It is read again when it changes.',
  PYMCP_TOKEN: "The token that the command line sends. By default the local server's own.",
  PYMCP_LOG_LEVEL: '`error`, `warn`, `info` (the default) or `debug`.',
};

export function parseVariable(variable: string, text: string, kind: Kind): unknown {
  if (kind === 'text') return text;
  if (kind === 'list') {
    const items = text.split(/SHARES|WRITABLE/.test(variable) ? /\s*,\s*/ : /[\s,]+/);
    return text.toLowerCase() === 'none' ? [] : items.filter(Boolean);
  }
  if (kind === 'number' && /^\d+(\.\d+)?$/.test(text)) return Number(text);
  if (kind === 'boolean' && /^(true|1|yes|on|false|0|no|off)$/i.test(text)) return /^(true|1|yes|on)$/i.test(text);
  const wanted = kind === 'number' ? 'a plain number' : '`true` or `false`';
  throw new PymcpError('invalid_setting', `${variable} is "${text}", and must be ${wanted}.`);
}
