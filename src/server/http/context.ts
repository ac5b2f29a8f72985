import type { IncomingMessage, ServerResponse } from 'node:http';
import { shorten } from '../../base/text.ts';
import type { Caller } from '../../core/caller.ts';
import type { Core } from '../../core/core.ts';
import type { Link } from '../../core/links.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Peer } from '../../telemetry/events.ts';

/** A request whose principal is known, on the control socket or on HTTP. */
export interface RequestContext {
  core: Core;
  profile: Profile;
  /** The session of the chat that a front end has named. */
  chat?: string;
  /** Set where a front end has named no user, and the request may not need one. Throws the refusal. */
  requireUser?: () => never;
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  /** Where the client reaches this server. Absent on the control socket. */
  origin?: string;
  /** What the secret in its path gives, where it came with one of its principal's. */
  link?: Link;
}

export function callerOf({ profile, chat, request, response, origin, link }: RequestContext): Caller {
  const gone = new AbortController();
  response.once('close', () => gone.abort());
  return {
    profile,
    via: link ? 'link' : origin ? 'http' : 'cli',
    peer: origin ? peerOf(request) : undefined,
    origin,
    direct: true,
    leavesNotices: true,
    defaultSession: chat ? { name: chat, isChat: true } : { name: 'default' },
    signal: gone.signal,
  };
}

export function peerOf({ socket, headers }: IncomingMessage): Peer {
  const forwarded = headers['x-forwarded-for'];
  return { address: socket.remoteAddress, forwarded_for: forwarded && shorten(String(forwarded), 200) };
}
