import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { packagePath } from '../../base/package.ts';

const TITLES = { upload: 'Upload files', console: 'Console' };

/** A page of src/web, in one piece. It can run only its own script and style, and reach only this server. */
export async function sendPage(response: ServerResponse, name: keyof typeof TITLES, data: object): Promise<void> {
  const [script = '', style = ''] = await Promise.all(
    ['js', 'css'].map((kind) => readFile(packagePath(`dist/web/${name}.${kind}`), 'utf8')),
  );
  const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;
  const policy = [
    "default-src 'none'",
    `script-src ${hashOf(script)}`,
    `style-src ${hashOf(style)}`,
    "connect-src 'self'",
    "img-src 'self' data:",
    "frame-src 'self'",
    "require-trusted-types-for 'script'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
  ];
  response.writeHead(200, {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': policy.join('; '),
    'x-content-type-options': 'nosniff',
    'referrer-policy': 'same-origin',
    'cache-control': 'no-store',
  });
  response.end(`<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>${TITLES[name]} · pymcp</title><link rel="icon" href="data:,"><style>${style}</style>
<body><noscript>This page needs JavaScript.</noscript>
<script type="application/json" id="data">${JSON.stringify(data).replaceAll('<', '\\u003c')}</script>
<script type="module">${script}</script></body></html>`);
}
