import type { z } from 'zod';
import { messageOf, PymcpError } from '../base/errors.ts';
import type { Approver } from '../core/approval/approver.ts';
import { type Caller, newSessionName } from '../core/caller.ts';
import type { Core } from '../core/core.ts';
import type { Picture, Result } from '../core/outcome.ts';
import { LOCAL } from '../policy/profile.ts';
import { NAME, NAME_RULE } from '../policy/schema.ts';
import { tools } from '../tools/catalogue.ts';
import type { Tool } from '../tools/define.ts';

export interface CallOptions {
  /** Cancels the call, and the code that it runs. */
  signal?: AbortSignal;
  /** Gets new output while the call waits. */
  onProgress?: (text: string) => void;
}

type Method<T> =
  T extends Tool<infer In, infer Fields>
    ? (
        ...args: object extends ArgumentsOf<In>
          ? [args?: ArgumentsOf<In>, options?: CallOptions]
          : [args: ArgumentsOf<In>, options?: CallOptions]
      ) => Promise<Result<Fields> & { pictures?: Picture[] }>
    : never;

type ArgumentsOf<In extends z.ZodRawShape> = z.input<z.ZodObject<Omit<In, 'session'>>>;

/** A method for each tool, with its arguments and its result. */
export type PymcpSession = { readonly name: string } & { [Name in keyof typeof tools]: Method<(typeof tools)[Name]> };

export function sessionOf(core: Core, asked: string, approver: Approver | undefined): PymcpSession {
  if (typeof asked !== 'string' || !NAME.test(asked))
    throw new PymcpError('invalid_argument', `For the name of a session, ${NAME_RULE}.`);
  const name = asked === 'new' ? newSessionName() : asked;
  const call = async (
    tool: Tool,
    args: Record<string, unknown> = {},
    { signal, onProgress }: CallOptions = {},
  ): Promise<object> => {
    const caller: Caller = {
      profile: core.profile(LOCAL),
      via: 'library',
      defaultSession: { name },
      signal: signal ?? new AbortController().signal,
      approver,
      wantsProgress: onProgress !== undefined,
    };
    const notify = (of: object, text: string): void => {
      try {
        if (of === caller) onProgress?.(text);
      } catch (error) {
        // It runs in a timer, where the program could not catch this.
        core.log.error('`onProgress` threw.', { reason: messageOf(error) });
      }
    };
    if (onProgress) core.events.on('progress', notify);
    const given = 'session' in tool.input && !args.ephemeral ? { ...args, session: name } : args;
    const { result, pictures } = await tool.call(core, caller, given);
    core.events.off('progress', notify);
    return pictures.length > 0 ? { ...result, pictures } : result;
  };
  const methods = Object.entries(tools).map(([method, tool]) => [method, call.bind(undefined, tool)]);
  return { name, ...Object.fromEntries(methods) };
}
