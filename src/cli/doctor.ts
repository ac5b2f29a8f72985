import { asPymcpError } from '../base/errors.ts';
import { printableLines } from '../base/text.ts';
import { checkHealth, type Health } from '../core/diagnostics/health-check.ts';
import { LOCAL } from '../policy/profile.ts';
import { loadSettings } from '../policy/settings.ts';
import { withCore } from './local.ts';

export async function main(options: { json?: boolean; share?: string[] }): Promise<number> {
  const health = await loadSettings(process.env, { shares: options.share }).then(
    (settings) => withCore(settings, (core) => checkHealth(core, core.profile(LOCAL))),
    misconfigured,
  );
  const lines = health.checks.map(({ name, ok, detail, next_step }) => {
    const verdict = ok ? (next_step ? 'warn' : 'ok') : detail === 'Not checked.' ? '-' : 'FAIL';
    return `${verdict.padEnd(5)}${name.padEnd(14)}${detail}${next_step && verdict !== '-' ? `\n${' '.repeat(19)}${next_step}` : ''}`;
  });
  process.stdout.write(`${options.json ? JSON.stringify(health) : printableLines(lines.join('\n'))}\n`);
  return health.healthy ? 0 : 1;
}

function misconfigured(error: unknown): Health {
  const { message, nextStep } = asPymcpError(error);
  return {
    healthy: false,
    isolation: { seccomp: false },
    checks: [{ name: 'configuration', ok: false, detail: message, next_step: nextStep }],
  };
}
