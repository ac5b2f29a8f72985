import { PymcpError } from '../base/errors.ts';
import { printable } from '../base/text.ts';
import { NAME, NAME_RULE } from '../policy/schema.ts';
import type { SessionSummary } from '../sessions/directory.ts';
import { say } from '../setup/terminal.ts';
import { type ServerOptions, withClient } from './client.ts';

const WAITING = 'still waiting. If the policy sends approvals to the console, the request is there.';

export async function main(
  action: string | undefined,
  names: string[],
  options: ServerOptions & { json?: boolean },
): Promise<undefined> {
  const query = options.principal === undefined ? '' : `?principal=${encodeURIComponent(options.principal)}`;
  if (action === undefined || action === 'list') {
    const { sessions } = await withClient(options, undefined, (client) =>
      client.json<{ sessions: SessionSummary[] }>('GET', `api/sessions${query}`),
    );
    process.stdout.write(options.json ? `${JSON.stringify({ sessions })}\n` : table(sessions));
    return;
  }
  if ((action !== 'stop' && action !== 'delete') || names.length === 0) {
    throw new PymcpError(
      'invalid_argument',
      'The forms are `pymcp sessions`, `pymcp sessions stop NAME` and `pymcp sessions delete NAME`.',
      'Use one of them.',
    );
  }
  const wrong = names.find((name) => !NAME.test(name));
  if (wrong !== undefined)
    throw new PymcpError('invalid_argument', `"${wrong}" is not a session's name: ${NAME_RULE}.`);
  for (const name of names) {
    const [method, path] = action === 'stop' ? ['POST', `${name}/stop`] : ['DELETE', name];
    const hint = action === 'delete' ? setTimeout(say, 15_000, WAITING).unref() : undefined;
    await withClient(options, name, (client) => client.json(method, `api/sessions/${path}${query}`));
    clearTimeout(hint);
    say(action === 'stop' ? `stopped ${name}; its files are kept` : `deleted ${name}`);
  }
}

function table(sessions: SessionSummary[]): string {
  const cells = sessions.map((each) =>
    [
      each.name,
      each.owner,
      each.state,
      each.environment,
      `${each.last_used.slice(0, 16)}Z`,
      each.expires.slice(0, 10),
    ].map(printable),
  );
  const rows = [['NAME', 'PRINCIPAL', 'STATE', 'ENVIRONMENT', 'LAST USED', 'EXPIRES'], ...cells];
  const widths = rows[0]?.map((_, column) => Math.max(...rows.map((row) => row[column]?.length ?? 0))) ?? [];
  return rows
    .map(
      (row) =>
        `${row
          .map((cell, column) => cell.padEnd(widths[column] ?? 0))
          .join('  ')
          .trimEnd()}\n`,
    )
    .join('');
}
