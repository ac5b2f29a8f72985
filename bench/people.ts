// `npm run bench:people` has thirty users of a chat front end work at once, and rewrites their table in docs/performance.md.
import { writeFileSync } from 'node:fs';
import { freemem } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { withSection } from '../scripts/sections.ts';
import { packagePath } from '../src/base/package.ts';
import { MB } from '../src/base/text.ts';
import type { Fields } from '../test/support/agent.ts';
import { cleanUp } from '../test/support/cleanup.ts';
import { HttpServer, tokensOf } from '../test/support/http.ts';
import { benchInstallation } from './installation.ts';
import { check, machineCpuMs, percentile, timed, untilQuiet } from './measure.ts';
import { figure } from './report.ts';
import { ANALYST } from './work/workloads.ts';

const PEOPLE = 30;
/** What a model takes to write a call, on average. People also begin within that time of each other, four times over. */
const PAUSE_MS = 15_000;
const PAGE = 'docs/performance.md';

const freeMb = () => freemem() / MB;
const rows = Array.from(
  { length: 50_000 },
  (_, at) =>
    `2026-${`${(at % 12) + 1}`.padStart(2, '0')}-${10 + (at % 17)},r${at % 11},p${at % 400},${1 + (at % 19)},${1 + ((at * 37) % 98)}.5`,
);
const sales = `day,region,product,units,price\n${rows.join('\n')}\n`;

async function work(server: HttpServer, person: number): Promise<number[]> {
  const headers = { 'x-user-id': `user${person}`, 'x-session-id': '1' };
  const post = async (path: string, body: string | FormData): Promise<void> => {
    const result = (await (
      await server.fetch('chat', `/open-webui/${path}`, { method: 'POST', headers, body })
    ).json()) as Fields;
    // A call that takes long goes on as a job, and the person waits for its end.
    if (result.status === 'running')
      return post('api/tools/get_job', JSON.stringify({ job_id: result.job_id, wait_secs: 30 }));
    check(result.status === 'ok', result);
  };
  const form = new FormData();
  form.append('file', new File([sales], 'sales.csv'));
  await sleep((4 * PAUSE_MS * person) / PEOPLE);
  const waits = [await timed(() => post('files/upload', form))];
  for (const [at, code] of ANALYST.calls.entries()) {
    await sleep(PAUSE_MS * (0.5 + ((person * 7 + at * 3) % 11) / 10));
    waits.push(await timed(() => post('api/tools/execute_python', JSON.stringify({ code }))));
  }
  return waits;
}

async function measure(): Promise<string> {
  const env = {
    PYMCP_POLICY: packagePath('examples/chat-policy.yaml'),
    PYMCP_TOKENS: tokensOf('chat'),
    PYMCP_POOL_SIZE: '',
  };
  const before = freeMb();
  const server = await HttpServer.start(benchInstallation(env));
  await sleep(5000).then(untilQuiet);
  let least = before;
  const watch = setInterval(() => (least = Math.min(least, freeMb())), 500).unref();
  const [began, cpu] = [performance.now(), machineCpuMs()];
  const waits = await Promise.all(Array.from({ length: PEOPLE }, (_, person) => work(server, person)));
  clearInterval(watch);
  const cores = (machineCpuMs() - cpu) / (performance.now() - began);
  const spread = (all: number[]) =>
    [0.5, 0.95, 1].map((share) => `${figure(percentile(all, share) / 1000)} s`).join(', ');
  return [
    '| Thirty people at work | |',
    '|---|--:|',
    `| The wait for an attachment, with the session's start: median, 95th percentile and longest | ${spread(waits.map(([first = 0]) => first))} |`,
    `| The same for a call | ${spread(waits.flatMap((each) => each.slice(1)))} |`,
    `| Cores that were busy, on average | ${figure(cores)} |`,
    `| The most memory in use, with the server and the pool | ${figure((before - least) / 1024)} GB |`,
  ].join('\n');
}

const table = await measure().finally(cleanUp);
console.log(table);
writeFileSync(packagePath(PAGE), withSection(PAGE, 'people', table));
