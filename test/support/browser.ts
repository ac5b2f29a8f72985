import { execSync } from 'node:child_process';
import { join } from 'node:path';
import axe from 'axe-core';
import { type Browser, type BrowserContextOptions, chromium, type Page } from 'playwright-core';
import { expect } from 'vitest';
import { atEnd } from './cleanup.ts';

let browser: Promise<Browser> | undefined;

/** In a context of its own, in the Chromium on the PATH. It can reach nothing but loopback. */
export async function newPage(options?: BrowserContextOptions): Promise<Page> {
  if (!browser) {
    const executablePath = execSync('command -v chromium || command -v google-chrome').toString().trim();
    const resolver = '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*, EXCLUDE localhost, EXCLUDE *.localhost';
    browser = chromium.launch({ executablePath, args: [resolver, '--no-proxy-server'] });
    atEnd(async () => {
      await (await browser)?.close();
      browser = undefined;
    });
  }
  return (await (await browser).newContext(options)).newPage();
}

export async function expectAccessible(page: Page): Promise<void> {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate<axe.AxeResults>('axe.run({ iframes: false })');
  expect(violations.map(({ id, nodes }) => `${id}: ${nodes.map(({ html }) => html).join(' ')}`)).toEqual([]);
}

export const click = (page: Page, name: string) =>
  page
    .getByRole('button', { name, exact: true })
    .or(page.getByRole('link', { name, exact: true }))
    .first()
    .click();
export const shows = (page: Page, text: string | RegExp) => page.getByText(text).first().waitFor({ timeout: 60_000 });

/** In both schemes, on a desk and on a phone. */
export async function expectFit(page: Page): Promise<void> {
  for (const [colorScheme, width] of [
    ['dark', 360],
    ['light', 1200],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    await expectAccessible(page);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(width);
    if (process.env.SCREENSHOTS)
      await page.screenshot({ path: join(process.env.SCREENSHOTS, `${Date.now()}-${colorScheme}.png`) });
  }
}
