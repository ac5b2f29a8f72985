import { packagePath } from '../../src/base/package.ts';

const reference = (name: string) => packagePath(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

export const EVERYTHING = [process.execPath, reference('everything')];
export const FLAKY = [process.execPath, packagePath('test/support/flaky-server.js')];
export const TRACKER = [process.execPath, packagePath('test/support/tracker-server.js')];

export function filesystemServer(folder: string) {
  return {
    command: [process.execPath, reference('filesystem'), folder],
    tools: ['read_*', 'list_*', 'write_file'],
    read_only: ['read_*'],
  };
}
