import { once } from 'node:events';
import { open } from 'node:fs/promises';
import { join } from 'node:path';
import { PymcpError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { auditEvents, auditFiles, auditFolder } from '../telemetry/audit.ts';
import { loadSettings } from '../policy/settings.ts';
import { say } from '../setup/terminal.ts';

interface Options {
  principal?: string;
  session?: string;
  tool?: string;
  event?: string;
  outcome?: string;
  since?: string;
  limit?: number;
}

export async function main(text: string | undefined, { since, limit, ...wanted }: Options): Promise<undefined> {
  if (wanted.event !== undefined && !(auditEvents as readonly string[]).includes(wanted.event)) {
    throw new PymcpError('invalid_argument', `--event must be one of: ${auditEvents.join(', ')}.`);
  }
  const from = since === undefined ? '' : startOf(since);
  let latest: string[] = [];
  process.stdout.on('error', () => process.exit(0));
  for await (const { line, entry } of entriesIn(auditFolder((await loadSettings(process.env)).stateDir))) {
    const matches =
      String(entry.time) >= from &&
      line.includes(text ?? '') &&
      Object.entries(wanted).every(([key, value]) => entry[key] === value);
    if (!matches) continue;
    if (limit === undefined) await print(line);
    else if (latest.push(line) > 2 * limit) latest = latest.slice(-limit);
  }
  for (const line of latest.slice(-(limit ?? 0))) await print(line);
}

async function print(line: string): Promise<void> {
  if (!process.stdout.write(`${printable(line)}\n`)) await once(process.stdout, 'drain');
}

async function* entriesIn(folder: string): AsyncGenerator<{ line: string; entry: Record<string, unknown> }> {
  for (const name of auditFiles(folder)) {
    let number = 0;
    for await (const line of (await open(join(folder, name))).readLines()) {
      number++;
      try {
        if (line) yield { line, entry: { ...(JSON.parse(line) as object) } };
      } catch {
        say(`${name}:${number} is not a whole entry, and is left out`);
      }
    }
  }
}

function startOf(since: string): string {
  const [, amount, unit = ''] = /^(\d{1,5})([smhd])$/.exec(since) ?? [];
  const time = amount
    ? Date.now() - Number(amount) * 1000 * ({ s: 1, m: 60, h: 3600, d: 86_400 }[unit] ?? 0)
    : /^\d{4}-/.test(since)
      ? Date.parse(since)
      : Number.NaN;
  if (Number.isNaN(time))
    throw new PymcpError(
      'invalid_argument',
      `--since ${since} is neither an ISO 8601 time nor a span such as 30m, 12h or 7d.`,
    );
  return new Date(time).toISOString();
}
