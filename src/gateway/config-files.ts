import { homedir } from 'node:os';
import { join } from 'node:path';
import type { Environment } from '../policy/settings.ts';

/** Where pip and uv keep their settings, on each platform. */
export interface ConfigFiles {
  /** From the least to the most specific. */
  pip: string[];
  /** From the most to the least specific. */
  uv: string[];
  netrc: string[];
}

export function configFiles(env: Environment, platform: NodeJS.Platform): ConfigFiles {
  const home = env.HOME || env.USERPROFILE || homedir();
  const { system, user, uv } = platform === 'win32' ? onWindows(env, home) : onUnix(env, home, platform);
  const site = env.VIRTUAL_ENV || env.CONDA_PREFIX;
  const named = env.PIP_CONFIG_FILE;
  const pip = [
    ...system,
    ...(named ? [] : user),
    ...(site ? [join(site, platform === 'win32' ? 'pip.ini' : 'pip.conf')] : []),
    ...(named ? [named] : []),
  ];
  return {
    pip: /^(\/dev\/null|nul)$/i.test(named ?? '') ? [] : pip,
    uv: env.UV_CONFIG_FILE ? [env.UV_CONFIG_FILE] : isOn(env.UV_NO_CONFIG) ? [] : uv,
    netrc: env.NETRC ? [env.NETRC] : [join(home, '.netrc'), join(home, '_netrc')],
  };
}

/** A switch, as both programs spell it. */
export function isOn(value: string | undefined): boolean {
  return /^(1|y|yes|t|true|on)$/i.test(value ?? '');
}

type Places = Record<'system' | 'user' | 'uv', string[]>;

function onWindows(env: Environment, home: string): Places {
  const roaming = env.APPDATA || join(home, 'AppData/Roaming');
  const shared = env.PROGRAMDATA || env.ProgramData || 'C:\\ProgramData';
  return {
    system: [join(shared, 'pip/pip.ini')],
    user: [join(home, 'pip/pip.ini'), join(roaming, 'pip/pip.ini')],
    uv: [join(roaming, 'uv/uv.toml'), join(shared, 'uv/uv.toml')],
  };
}

function onUnix(env: Environment, home: string, platform: NodeJS.Platform): Places {
  const own = env.XDG_CONFIG_HOME || join(home, '.config');
  const shared = (env.XDG_CONFIG_DIRS || '/etc/xdg').split(':').filter(Boolean);
  const onMac = (root: string): string[] =>
    platform === 'darwin' ? [join(root, 'Library/Application Support/pip/pip.conf')] : [];
  return {
    system: [...shared.map((folder) => join(folder, 'pip/pip.conf')), '/etc/pip.conf', ...onMac('/')],
    user: [join(home, '.pip/pip.conf'), join(own, 'pip/pip.conf'), ...onMac(home)],
    uv: [join(own, 'uv/uv.toml'), ...shared.map((folder) => join(folder, 'uv/uv.toml')), '/etc/uv/uv.toml'],
  };
}
