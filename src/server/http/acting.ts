import { isUtf8 } from 'node:buffer';
import type { IncomingMessage } from 'node:http';
import { sha256, shorten } from '../../base/text.ts';
import { visible } from '../../core/approval/question.ts';
import type { Core } from '../../core/core.ts';
import type { Profile } from '../../policy/profile.ts';
import { NAME } from '../../policy/schema.ts';
import { unescapePart } from '../../telemetry/secrets.ts';
import { Refused } from './refused.ts';

/** Whom a request is for. */
export interface Acting {
  profile: Profile;
  /** The session of its chat. */
  chat?: string;
}

/** A volume's claim has room for no more. */
const MAX_PRINCIPAL = 100;
/** What front ends send in place of a value that they lack. All who sent it would share one sandbox. */
const UNFILLED = /[{}<>]|^\$|^(undefined|null|none|new)$/i;

/** For a front end's token, the person and the chat that the headers name. For any other token, headers count for nothing. */
export function actingFor(core: Core, holder: Profile, { headersDistinct }: IncomingMessage): Acting {
  if (!holder.actsFor) return { profile: holder };
  const { user_header, session_header, name_header } = holder.actsFor;
  const refuse = (header: string, what: string): never => {
    throw new Refused(
      holder.principal,
      `This token speaks for the users of ${holder.principal}, and the request's header ${header} ${what}. Nothing was done.`,
      "Ask the operator to check the headers in the front end's settings, and `acts_for` in the policy.",
    );
  };
  const read = (header = ''): string | undefined => {
    const [value, another] = headersDistinct[header.toLowerCase()] ?? [];
    if (another !== undefined) refuse(header, 'is there twice');
    if (value && UNFILLED.test(unescapePart(value)))
      refuse(header, `was never filled in: it is "${shorten(value, 80)}"`);
    return value || undefined;
  };
  const [user, chat] = [read(user_header) ?? refuse(user_header, 'is missing or empty'), read(session_header)];
  const plain = `${holder.principal}/${user}`;
  const isPlain = /^[\w.@|:+=-]+$/.test(user) && plain.length <= MAX_PRINCIPAL;
  const principal = isPlain ? plain : `${holder.principal}/~${sha256(user).slice(0, 32)}`;
  core.names.remember(principal, displayName(headersDistinct[name_header?.toLowerCase() ?? '']?.[0]));
  return {
    profile: core.profile(principal),
    chat: chat && `chat-${NAME.test(`chat-${chat}`) ? chat : sha256(chat).slice(0, 32)}`,
  };
}

/** Node reads a header as Latin-1. For other letters LibreChat sends `b64:` and base64, Open WebUI percent escapes, and others UTF-8. */
function displayName(sent = ''): string | undefined {
  const bytes = sent.startsWith('b64:') ? Buffer.from(sent.slice(4), 'base64') : Buffer.from(sent, 'latin1');
  const name = unescapePart(isUtf8(bytes) ? bytes.toString() : sent);
  return name.includes('{{') ? undefined : visible(shorten(name, 100)).replaceAll('\n', ' ');
}
