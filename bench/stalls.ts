import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../src/base/errors.ts';
import { packagePath } from '../src/base/package.ts';
import type { Fields } from '../test/support/agent.ts';
import { Installation } from '../test/support/installation.ts';
import { check, percentile, type Row, row } from './measure.ts';
import { type WorstCase, worstCases } from './worst-arguments.ts';

/** Just under the largest message. */
const MOST_BYTES = 24 << 20;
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

/** How long one caller can keep the server from all others. Each tool has a server of its own, and each case three turns. */
export async function stalls(): Promise<Row[]> {
  const env = { MCP_ALLOW_SYSTEM_ACCESS: 'true', PYMCP_PASS_ENV: 'KEY', KEY: 'sk-0123456789abcdef' };
  const installation = new Installation(env, { audit: { code: 'text' } });
  const report = join(installation.folder, 'report');
  const probe = { STALL_REPORT: report, NODE_OPTIONS: `--import ${packagePath('bench/peers/stall-probe.js')}` };
  const { tools } = await (await installation.serve()).client.listTools();
  const worst = { stall: 0, memory: 0 };
  for (const tool of tools.filter(({ name }) => new RegExp(process.env.TOOLS ?? '').test(name))) {
    const { agent, pid } = await installation.start({ era: 'older', env: probe });
    const read = async (): Promise<typeof worst> => {
      await sleep(100);
      rmSync(report, { force: true });
      for (process.kill(pid, 'SIGUSR2'); !existsSync(report); ) await sleep(20);
      return JSON.parse(await sleep(10).then(() => readFileSync(report, 'utf8')));
    };
    await agent.value('1');
    for (const { shape, args, file } of [...largest(tool), ...worstCases.filter((each) => each.tool === tool.name)]) {
      const given = { ...requiredOf(tool), ...args() };
      const turns = [];
      let said = '';
      for (let turn = 0; turn < 3; turn++) {
        if (file) await agent.value(`open('f', 'wb').write(${file})`);
        await read();
        said = await agent.call(tool.name, given).then(({ status, error }) => error?.code ?? status, messageOf);
        turns.push(await read());
      }
      check(!/internal_error|sandbox_lost|Connection closed/.test(said), [tool.name, shape, said]);
      const seen = { stall: percentile(turns.map(({ stall }) => stall)), memory: turns.at(-1)?.memory ?? 0 };
      console.error(
        `${tool.name}, ${shape}: ${seen.stall.toFixed(0)} ms, ${seen.memory.toFixed(0)} MB, ${said.slice(0, 70)}`,
      );
      [worst.stall, worst.memory] = [Math.max(worst.stall, seen.stall), Math.max(worst.memory, seen.memory)];
    }
    await agent.client.close();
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
    ([name, { type, maxLength, maxItems = 400_000, items }]) => {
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
