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
  request: IncomingMessage;
  response: ServerResponse;
  url: URL;
  /** Where the client reaches this server. Absent on the control socket. */
  origin?: string;
  /** What the secret in its path gives, where it came with one of its principal's. */
  link?: Link;
}

export function callerOf({ profile, request, response, origin, link }: RequestContext): Caller {
  const gone = new AbortController();
  response.once('close', () => gone.abort());
  return {
    profile,
    via: link ? 'link' : origin ? 'http' : 'cli',
    peer: origin ? peerOf(request) : undefined,
    origin,
    direct: true,
    leavesNotices: true,
    defaultSession: { name: 'default' },
    signal: gone.signal,
  };
}

export function peerOf({ socket, headers }: IncomingMessage): Peer {
  const forwarded = headers['x-forwarded-for'];
  return { address: socket.remoteAddress, forwarded_for: forwarded && shorten(String(forwarded), 200) };
}
