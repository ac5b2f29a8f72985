import { once } from 'node:events';
import type { BrowserContextOptions, Page } from 'playwright-core';
import type { Fields } from './agent.ts';
import { newPage } from './browser.ts';
import type { Installation } from './installation.ts';

/** Starts `pymcp console`, and gives its link. */
export async function desktopConsole(installation: Installation): Promise<string> {
  return String(await once(installation.spawn(['console', '--port', '0']).stdout, 'data')).trim();
}

export async function signedInBy(link: string, options?: BrowserContextOptions): Promise<Page> {
  const page = await newPage(options);
  await page.goto(link);
  await page.getByRole('heading', { name: 'Sessions' }).waitFor();
  return page;
}

/** The console's routes with a browser's cookie, but with no browser. */
export async function consoleApi(origin: string, given: Record<string, string>) {
  const answer = await fetch(`${origin}/console/sign-in`, { method: 'POST', body: new URLSearchParams(given) });
  const cookie = answer.headers.get('set-cookie')?.split(';')[0] ?? '';
  const csrf =
    /"csrf":"(\w+)"/.exec(await (await fetch(`${origin}/console`, { headers: { cookie } })).text())?.[1] ?? '';
  return async (path: string, body?: object | string, headers: object = {}): Promise<Fields> => {
    const init = {
      method: typeof body === 'string' ? 'PUT' : body ? 'POST' : 'GET',
      body: typeof body === 'string' ? body : JSON.stringify(body),
      headers: { cookie, 'x-csrf-token': csrf, ...headers },
    };
    const response = await fetch(`${origin}/console/api/${path}`, init);
    const text = await response.text();
    return { ...(text.startsWith('{') && JSON.parse(text)), http: response.status, text };
  };
}

/** As a person, by the link that the operator can make. */
export async function consoleAs(installation: Installation, principal: string) {
  const { origin, hash } = new URL((await installation.pymcp(['console', '--link', principal])).stdout);
  return consoleApi(origin, { key: hash.slice('#key='.length) });
}
