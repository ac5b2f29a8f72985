import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../src/base/errors.ts';
import { packagePath } from '../src/base/package.ts';
import type { Fields } from '../test/support/agent.ts';
import { HttpServer, tokensOf } from '../test/support/http.ts';
import { benchInstallation } from './installation.ts';
import { check, percentile, type Row, row } from './measure.ts';
import { peakMegabytes } from './starts.ts';
import { type WorstCase, worstCases } from './worst-arguments.ts';

/** Just under the largest request. */
const MOST_BYTES = (16 << 20) - 2000;
const REQUIRED: Fields = {
  code: '1',
  command: 'true',
  path: 'f',
  old_text: 'x',
  new_text: '',
  content: '',
  job_id: 'j',
  session: 's',
  packages: ['a'],
};

/** How long one tenant can keep the HTTP server from all others. A case that stalls it at all has three turns, and its median counts. */
export async function stalls(): Promise<Row[]> {
  const env = { MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_PASS_ENV: 'KEY', KEY: 'sk-0123456789abcdef' };
  const installation = benchInstallation({ ...env, PYMCP_TOKENS: tokensOf('ann') });
  const report = join(installation.folder, 'report');
  const probe = { STALL_REPORT: report, NODE_OPTIONS: `--import ${packagePath('bench/peers/stall-probe.js')}` };
  const server = await HttpServer.start(installation, { env: probe });
  const agent = await server.connect('ann');
  const longestStall = async (): Promise<number> => {
    await sleep(30);
    rmSync(report, { force: true });
    for (server.process.kill('SIGUSR2'); !existsSync(report); ) await sleep(5);
    return Number(readFileSync(report, 'utf8'));
  };
  const worst = { stall: 0, memory: 0 };
  await agent.value('1');
  for (const tool of (await agent.client.listTools()).tools) {
    for (const { shape, args, file } of [...largest(tool), ...worstCases.filter((each) => each.tool === tool.name)]) {
      const given = { ...requiredOf(tool), ...args() };
      const turns: number[] = [];
      let said = '';
      while (turns.length < ((turns[0] ?? 0) > 50 ? 3 : 1)) {
        if (file) await agent.value(`open('f', 'wb').write(${file})`);
        await longestStall();
        said = await agent.call(tool.name, given).then(({ status, error }) => error?.code ?? status, messageOf);
        turns.push(await longestStall());
      }
      check(!/internal_error|sandbox_lost|larger than/.test(said), [tool.name, shape, said]);
      worst.stall = Math.max(worst.stall, percentile(turns));
      worst.memory = peakMegabytes(server.process.pid ?? 0);
      console.error(
        `${tool.name}, ${shape}: ${percentile(turns).toFixed(0)} ms, ${worst.memory.toFixed(0)} MB so far, ${said.slice(0, 70)}`,
      );
    }
  }
  const work = "Every tool's largest and worst-shaped arguments";
  return [
    row(`${work}: the server's longest stall`, [worst.stall], 'A fixed bound', [100], { times: 1 }),
    row(`${work}: its peak memory`, [worst.memory], 'A fixed bound', [300], { times: 1 }, 'MB'),
  ];
}

function requiredOf({ inputSchema: { required = [], properties } }: Fields): Fields {
  const names = [...required, ...['code', 'confirm'].filter((name) => name in properties)];
  return Object.fromEntries(names.map((name) => [name, REQUIRED[name] ?? true]));
}

/** From the schema, so that a new tool or argument is covered by itself. */
function largest({ name: tool, inputSchema }: Fields): WorstCase[] {
  return Object.entries<Fields>(inputSchema.properties ?? {}).flatMap(
    ([name, { type, maxLength, maxItems = 10_000, items }]) => {
      const text = (most: number) => `#${'a/'.repeat(most / 2)}`.slice(0, most);
      const value = {
        string: () => text(maxLength ?? MOST_BYTES),
        array: () =>
          Array(maxItems).fill(
            items.enum?.[0] ?? text(Math.min(items.maxLength ?? Infinity, Math.floor(MOST_BYTES / maxItems) - 3)),
          ),
      }[type as string];
      return value && !['session', 'environment'].includes(name)
        ? [{ tool, shape: `the largest ${name}`, args: () => ({ [name]: value() }) }]
        : [];
    },
  );
}
