// Builds dist/. Node spends more on finding and linking modules than on running them, so ours and those that every start
// needs are bundled. What is loaded on first use stays in chunks of its own, as deep in the package as its source.
import '../bin/require-node.js';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { build } from 'esbuild';

const BUNDLED = ['zod', '@modelcontextprotocol/server', '@modelcontextprotocol/node', 'hono', '@hono/node-server'];
const { dependencies } = JSON.parse(readFileSync('package.json', 'utf8'));

// Apart, so that the command's chunks are cut for its own start alone.
for (const [entry, outdir] of [
  ['src/cli/main.ts', 'dist/cli'],
  ['src/index.ts', 'dist/library'],
]) {
  const { metafile } = await build({
    entryPoints: [entry],
    external: Object.keys(dependencies).filter((name) => !BUNDLED.includes(name)),
    outdir,
    platform: 'node',
    target: 'node20.19',
    format: 'esm',
    bundle: true,
    splitting: true,
    metafile: true,
  });
  for (const name of readdirSync(outdir)) if (!(`${outdir}/${name}` in metafile.outputs)) rmSync(`${outdir}/${name}`);
}

await build({
  entryPoints: ['src/web/upload.tsx', 'src/web/console.tsx'],
  outdir: 'dist/web',
  format: 'esm',
  target: ['chrome111', 'firefox115', 'safari16.4'],
  bundle: true,
  minify: true,
});

if (process.argv.includes('--types')) {
  rmSync('dist/types', { recursive: true, force: true });
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.library.json'], {
    stdio: 'inherit',
  });
}
