import { readTextIfThere } from '../base/files.ts';
import type { Environment } from '../policy/settings.ts';

/** pip's options by name: its variables over [install] over [global], and a later file over an earlier one. */
export function readPipConfig(files: string[], env: Environment): Record<string, string | undefined> {
  const sections: Record<string, Record<string, string>> = { global: {}, install: {} };
  for (const file of files) {
    let section: Record<string, string> | undefined;
    let key = '';
    for (const line of (readTextIfThere(file) ?? '').split('\n').filter((each) => !/^\s*([#;]|$)/.test(each))) {
      const heading = /^\s*\[([^\]]+)\]\s*$/.exec(line)?.[1];
      // An indented `host:8443` continues with a list of hosts.
      const [, name, value = ''] = /^\s*([\w-]+)\s*(?:=|:(?!\/\/|\d+\s*$))(.*)$/.exec(line) ?? [];
      if (heading) section = sections[heading.trim().toLowerCase()];
      else if (section && name) {
        key = optionName(name);
        section[key] = value.trim();
      } else if (section) section[key] = `${section[key] ?? ''} ${line.trim()}`.trim();
    }
  }
  const variables = Object.entries(env).flatMap(([name, value]) =>
    value && name.startsWith('PIP_') ? [[optionName(name.slice(4)), value]] : [],
  );
  return { ...sections.global, ...sections.install, ...Object.fromEntries(variables) };
}

function optionName(text: string): string {
  return text.toLowerCase().replaceAll('_', '-');
}
