import type { Caller } from '../../core/caller.ts';
import { callerOf, type RequestContext } from '../http/context.ts';
import { sendJson } from '../http/responses.ts';
import { handle } from '../http/router.ts';
import { type Visitor, visitorIn } from './visitor.ts';

/** A route of a control socket that acts for a visitor, and not for the operator. What it returns is sent as JSON. */
export function visiting(
  handler: (context: RequestContext, visitor: Visitor, parameters: Record<string, string>) => Promise<object | void>,
): ReturnType<typeof handle> {
  return handle(async (context, parameters) => {
    const visitor = visitorIn(context.request);
    const profile = context.core.profiles.of(visitor.principal, visitor.groups);
    const value = await handler({ ...context, profile }, visitor, parameters);
    if (value) sendJson(context.response, 200, value);
  });
}

/** Someone who has only shown a token can do no more than the token could. */
export function callerIn(context: RequestContext, { peer, byToken }: Visitor): Caller {
  return { ...callerOf(context), via: 'console', peer, byToken };
}
