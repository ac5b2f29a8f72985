import { z } from 'zod';
import { headerName, list, text, url, variable, whole } from './fields.ts';

// How people sign in, and approve.

/** No principal of a fixed token has a colon, so none can pass for a person who has signed in. */
export const SIGNED_IN = 'oidc:';

/** A front end's user is `FRONT_END/USER`. Neither a fixed token's principal nor a signed-in person's has a slash. */
export function frontEndOf(principal: string): string | undefined {
  return /^([^/:]+)\//.exec(principal)?.[1];
}

/** Where `pymcp console` listens, and so where a stdio server's links to it lead. */
export const DESKTOP_CONSOLE_PORT = 3002;

export const oidcSchema = z.strictObject({
  issuer: url
    .refine((value) => /^(https:|http:\/\/(localhost|127(\.\d+){3}|\[::1\])(:|\/|$))/i.test(value), 'use https')
    .describe('The provider, exactly as its tokens name it. Setting it turns on single sign-on.'),
  audience: text.describe('What a token for this server has in `aud`: usually the URL of /mcp.'),
  client_id: text.optional().describe("The console's client at the provider."),
  client_secret_env: variable.optional().describe("The variable with that client's secret, if it has one."),
  scopes: list('The scopes that a token must have.', z.string().regex(/^[!#-[\]-~]+$/, 'give a scope')).default([]),
  console_scopes: list(
    'The other scopes that the console asks for. By default `profile` and `email`, if the provider has them.',
  ).optional(),
  name_claim: text
    .default('sub')
    .describe('The claim that names the principal. It must be one that people cannot change.'),
  groups_claim: text.default('groups').describe('The claim with the groups. Use dots for a nested claim.'),
  allow_groups: list('If set, only members of these are let in.').optional(),
});

export const actsForSchema = z.strictObject({
  user_header: headerName.describe("The header with the user's ID. Each value is a principal of its own."),
  session_header: headerName.optional().describe("The header with the chat's ID. Each chat has a session of its own."),
  name_header: headerName.optional().describe("The header with the user's name, which is only for display."),
});

export const approvalsSchema = z.strictObject({
  by: z
    .enum(['client', 'console'])
    .default('client')
    .describe("Where a question goes: to the caller's client, or to the console."),
  second_person: z.boolean().default(false).describe('Nobody may approve a request of their own.'),
  expire_secs: whole(1, 86_400, 'How long a request waits in the console, in seconds.').default(900),
  webhook: url.optional().describe('Gets a POST for each request in the console.'),
});

export type ActsFor = z.output<typeof actsForSchema>;
export type OidcPolicy = z.output<typeof oidcSchema>;
