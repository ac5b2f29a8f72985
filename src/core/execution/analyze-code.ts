import type { ReplyTo } from '../../sandbox/messages.ts';
import type { Call } from '../call.ts';
import { ok, type Outcome } from '../outcome.ts';
import { type Source, sourceOf } from './run-arguments.ts';

export const CHECKS = ['syntax', 'security', 'style', 'complexity'] as const;

export async function analyzeCode(
  call: Call,
  args: Source & { checks?: (typeof CHECKS)[number][] },
): Promise<Outcome<Omit<ReplyTo<'analyze'>, 'count'>>> {
  const source = sourceOf(args, call);
  const sandbox = await call.sandbox();
  const { compiles, findings, complexity, unavailable, count } = await sandbox.request('analyze', {
    ...source,
    checks: args.checks ?? [...CHECKS],
  });
  if (count > findings.length) call.notices.push(`These are the first ${findings.length} of ${count} findings.`);
  if (unavailable.length > 0)
    call.notices.push(
      `This image cannot check ${unavailable.join(', ')}: security and style need ruff in it, and complexity radon.`,
    );
  if (!compiles) call.notices.push('The code does not compile, so no other check was made.');
  return ok({ compiles, findings, complexity, unavailable });
}
