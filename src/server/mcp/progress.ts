import type { ServerContext } from '@modelcontextprotocol/server';
import { ignore } from '../../base/waiting.ts';
import type { Caller } from '../../core/caller.ts';
import type { Events } from '../../telemetry/events.ts';

/** Sends a call's progress to the request that waits for it, if the client has asked for that. */
export function withProgress<T>(
  events: Events,
  caller: Caller,
  current: () => ServerContext,
  call: (caller: Caller) => Promise<T>,
): Promise<T> {
  if (current().mcpReq._meta?.progressToken === undefined) return call(caller);
  const watching = { ...caller, wantsProgress: true };
  let progress = 0;
  const notify = (of: object, message: string): void => {
    const { mcpReq } = current();
    const progressToken = mcpReq._meta?.progressToken;
    if (of !== watching || progressToken === undefined) return;
    mcpReq
      .notify({ method: 'notifications/progress', params: { progressToken, progress: ++progress, message } })
      .catch(ignore);
  };
  events.on('progress', notify);
  return call(watching).finally(() => events.off('progress', notify));
}
