// Builds dist/. Node spends more on finding and linking modules than on running them, so ours and those that every start
// needs are bundled. What is loaded on first use stays in chunks of its own, as deep in the package as its source.
import '../bin/require-node.js';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { relative } from 'node:path';
import { build } from 'esbuild';

const BUNDLED = ['zod', '@modelcontextprotocol/server', '@modelcontextprotocol/node'];
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

const { metafile } = await build({
  entryPoints: ['src/cli/main.ts'],
  external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
  outdir: 'dist/cli',
  platform: 'node',
  format: 'esm',
  bundle: true,
  splitting: true,
  metafile: true,
});

for (const entry of readdirSync('dist', { recursive: true, withFileTypes: true })) {
  const path = relative('.', `${entry.parentPath}/${entry.name}`).replaceAll('\\', '/');
  if (entry.isFile() && !(path in metafile.outputs)) rmSync(path);
}
