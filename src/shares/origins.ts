import { join } from 'node:path';
import { readTextIfThere, writeDurably } from '../base/files.ts';
import { sha256 } from '../base/text.ts';
import { parseStored } from '../base/stored.ts';

// A sandbox knows a share's folder on the host only by an id. So `pymcp apply` writes to no folder that only a sandbox names.

const FORMAT = 1;

export function idOfShare(hostPath: string): string {
  return sha256(hostPath).slice(0, 32);
}

export function rememberShare(stateDir: string, hostPath: string): void {
  writeDurably(join(stateDir, 'imports', idOfShare(hostPath)), JSON.stringify({ format: FORMAT, share: hostPath }));
}

export function shareWithId(stateDir: string, id: string): string | undefined {
  const text = readTextIfThere(join(stateDir, 'imports', id));
  return text && parseStored<{ share: string }>(text, FORMAT, 'The record of an import').share;
}
