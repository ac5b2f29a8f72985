import { createHash } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import type { ServerResponse } from 'node:http';
import { html } from 'hono/html';
import { type ErrorFields, errorCodes, isErrorCode } from '../../base/errors.ts';
import { packagePath } from '../../base/package.ts';

const TITLES = { upload: 'Upload files', console: 'Console' };
const PLAIN_STYLE =
  ':root{color-scheme:light dark}main{max-width:36rem;margin:15vh auto;padding:0 1rem;font:1.1rem/1.5 system-ui,sans-serif;overflow-wrap:anywhere}h1{font:inherit;font-weight:600}';

const hashOf = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** The script and the style of a page of src/web. */
export async function builtPage(name: keyof typeof TITLES | 'card'): Promise<{ script: string; style: string }> {
  const read = (kind: string): Promise<string> => readFile(packagePath(`dist/web/${name}.${kind}`), 'utf8');
  return { script: await read('js'), style: await read('css') };
}

/** An error, for a person whose browser has asked. A code's usual next step is written for a model, and is left out. */
export function sendSentence(
  response: ServerResponse,
  status: number,
  { code, message, next_step }: ErrorFields,
): void {
  const step = isErrorCode(code) && errorCodes[code][0] === next_step ? '' : next_step;
  response.writeHead(status, {
    'content-type': 'text/html; charset=utf-8',
    'content-security-policy': `default-src 'none'; style-src ${hashOf(PLAIN_STYLE)}`,
    'x-content-type-options': 'nosniff',
    'cache-control': 'no-store',
  });
  response.end(`<!doctype html>
<html lang="en"><meta name="viewport" content="width=device-width, initial-scale=1"><title>pymcp</title>
<style>${PLAIN_STYLE}</style>${String(html`<main><h1>${message}</h1><p>${step}</p></main>` as string)}</html>`);
}

/** A page of src/web, in one piece. It can run only its own script and style, and reach only this server. */
export async function sendPage(response: ServerResponse, name: keyof typeof TITLES, data: object): Promise<void> {
  const { script, style } = await builtPage(name);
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
