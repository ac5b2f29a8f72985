import { once } from 'node:events';
import { PymcpError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { auditEvents } from '../telemetry/audit-events.ts';
import { auditFolder } from '../telemetry/audit-files.ts';
import { describeVerdict, verifyAuditLogs } from '../telemetry/audit-check.ts';
import { searchAuditLog } from '../telemetry/audit-search.ts';
import { loadSettings } from '../policy/settings.ts';
import { say } from '../setup/terminal.ts';

interface Options {
  principal?: string;
  session?: string;
  tool?: string;
  event?: string;
  outcome?: string;
  person?: string;
  since?: string;
  until?: string;
  limit?: number;
  verify?: boolean;
  head?: string;
}

export async function main(
  text: string | undefined,
  { person, since, until, limit, verify, head, ...wanted }: Options,
): Promise<number | undefined> {
  const folder = auditFolder((await loadSettings(process.env)).stateDir);
  if (verify || head !== undefined) return report(folder, head?.toLowerCase());
  if (wanted.event !== undefined && !(auditEvents as readonly string[]).includes(wanted.event)) {
    throw new PymcpError('invalid_argument', `--event must be one of: ${auditEvents.join(', ')}.`);
  }
  const filter = {
    text,
    person,
    since: since && timeOf('since', since),
    until: until && timeOf('until', until),
    fields: wanted,
  };
  let latest: string[] = [];
  process.stdout.on('error', () => process.exit(0));
  const onDamaged = (at: string): void => say(`${at} is not a whole entry, and is left out`);
  for await (const { line } of searchAuditLog(folder, { ...filter, onDamaged })) {
    if (limit === undefined) await print(line);
    else if (latest.push(line) > 2 * limit) latest = latest.slice(-limit);
  }
  for (const line of latest.slice(-(limit ?? 0))) await print(line);
  return 0;
}

async function print(line: string): Promise<void> {
  if (!process.stdout.write(`${printable(line)}\n`)) await once(process.stdout, 'drain');
}

async function report(folder: string, wanted: string | undefined): Promise<number> {
  const verdicts = await verifyAuditLogs(folder, wanted);
  for (const verdict of verdicts) {
    const { log, unchained, head, problem, hasWanted } = verdict;
    const name = log ? `The audit log ${log}` : 'The audit log';
    if (unchained > 0)
      await print(`${name} begins with ${unchained} unchained line(s) of format 1, which cannot be verified.`);
    await print(describeVerdict(verdict));
    if (head) await print(`${problem ? 'Last good line' : 'Head'}: seq ${head.seq}, hash ${head.hash}`);
    if (wanted !== undefined) await print(`It ${hasWanted ? 'has' : 'does not have'} the line of --head.`);
  }
  const lacks = wanted !== undefined && !verdicts.some(({ hasWanted }) => hasWanted);
  if (lacks)
    await print('No line has the hash of --head: the audit log was cut or rewritten, or has been rotated past it.');
  return lacks || verdicts.some(({ problem }) => problem) ? 1 : 0;
}

function timeOf(option: string, since: string): string {
  const [, amount, unit = ''] = /^(\d{1,5})([smhd])$/.exec(since) ?? [];
  const time = amount
    ? Date.now() - Number(amount) * 1000 * ({ s: 1, m: 60, h: 3600, d: 86_400 }[unit] ?? 0)
    : /^\d{4}-/.test(since)
      ? Date.parse(option === 'until' && since.length === 10 ? `${since}T23:59:59.999Z` : since)
      : Number.NaN;
  if (Number.isNaN(time))
    throw new PymcpError(
      'invalid_argument',
      `--${option} ${since} is neither an ISO 8601 time nor a span such as 30m, 12h or 7d.`,
    );
  return new Date(time).toISOString();
}
