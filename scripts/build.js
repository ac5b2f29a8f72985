// Builds dist/. Node spends more on finding and linking modules than on running them, so ours and those that every start
// needs are bundled. What is loaded on first use stays in chunks of its own, as deep in the package as its source.
import '../bin/require-node.js';
import { execFileSync } from 'node:child_process';
import { readdirSync, readFileSync, rmSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { build } from 'esbuild';

const BUNDLED = ['zod', '@modelcontextprotocol/server', '@modelcontextprotocol/node', 'hono', '@hono/node-server'];
const plotly = new URL(import.meta.resolve('plotly.js-strict-dist-min'));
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
  entryPoints: ['src/web/upload.tsx', 'src/web/console.tsx', 'src/web/card.tsx'],
  // The card has no network, so it carries plotly, and unpacks that only for a chart. This build needs no `eval`.
  define: { PLOTLY: JSON.stringify(gzipSync(readFileSync(plotly)).toString('base64')) },
  outdir: 'dist/web',
  format: 'esm',
  target: ['chrome123', 'firefox120', 'safari17.5'],
  bundle: true,
  minify: true,
});

if (process.argv.includes('--types')) {
  rmSync('dist/types', { recursive: true, force: true });
  execFileSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', 'tsconfig.library.json'], {
    stdio: 'inherit',
  });
}
