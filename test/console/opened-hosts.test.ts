// @module-tag slow
import { expect, test } from 'vitest';
import { desktopConsole, signedInBy } from '../support/console.ts';
import { echoServer } from '../support/echo.ts';
import { Installation } from '../support/installation.ts';

test('the console shows a host that was opened on request, and takes it back', async () => {
  const echo = await echoServer();
  const installation = new Installation({}, { network: { may_request: [echo.host] } });
  const agent = (await installation.serve({ person: () => ({ action: 'accept', content: {} }) })).in('s');
  await agent.must('request_access', { host: echo.host, reason: 'To fetch the prices.' });
  await agent.value(echo.talk);
  const page = await signedInBy(await desktopConsole(installation));
  await page.getByRole('link', { name: 's', exact: true }).click();
  await page.getByRole('heading', { name: 's', exact: true }).waitFor();
  await page.getByRole('button', { name: `Take back ${echo.host}` }).click();
  await page.getByText('is open until').waitFor({ state: 'detached' });
  await expect.poll(() => echo.open.size).toBe(0);
  expect(await agent.python(echo.talk)).toMatchObject({ status: 'raised', text: expect.stringContaining('took back') });
  const last = installation.audit().findLast(({ event }) => event === 'access');
  expect(last).toMatchObject({ outcome: 'revoked', by: 'local', host: echo.host });
});
