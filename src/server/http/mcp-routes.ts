import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { NodeStreamableHTTPServerTransport, toNodeHandler, toWebRequest } from '@modelcontextprotocol/node';
import {
  type AuthInfo,
  createMcpHandler,
  isInitializeRequest,
  isJSONRPCNotification,
  isLegacyRequest,
  type RequestId,
  type Server,
  type Transport,
} from '@modelcontextprotocol/server';
import { ignore } from '../../base/waiting.ts';
import type { Core } from '../../core/core.ts';
import type { Profile } from '../../policy/profile.ts';
import { instructionsFor } from '../../tools/instructions.ts';
import { ReplayBuffer, CANCELLED, Replay } from '../mcp/replay.ts';
import { type Connection, createServer, type Sender } from '../mcp/server.ts';
import { readJson } from './bodies.ts';
import { peerOf, type RequestContext } from './context.ts';

interface Conversation<T> {
  /** Who began it. */
  principal: string;
  /** Whose token may use it. A front end's can, for any of its users. */
  holder: string;
  transport: T;
  /** Requests and streams that are open on it. */
  open: number;
  lastUsed: number;
}

type Resumable = Conversation<NodeStreamableHTTPServerTransport> & { replay: Replay };
type SseTransport = import('@modelcontextprotocol/sdk/server/sse.js').SSEServerTransport;

const CONVERSATIONS_FOR_EACH = 256;
const IDLE_MS = 6 * 3600_000;
const KEEP_ALIVE_MS = 15_000;
/** These reach no session. */
const NEED_NO_USER =
  /^(initialize|ping|server\/discover|subscriptions\/listen|(tools|prompts|resources\/templates)\/list|notifications\/.*)$/;

/**
 * MCP over HTTP. Clients of 2026-07-28 send each request on its own. Older ones get a protocol session, which their
 * cancellations and answers need. No sandbox hangs on one.
 */
export class McpOverHttp {
  readonly #core: Core;
  readonly #stateless: ReturnType<typeof toNodeHandler>;
  readonly #streamable = new Map<string, Resumable>();
  readonly #sse = new Map<string, Conversation<SseTransport>>();
  readonly #defaults = new Map<string, { name: string }>();
  readonly #buffers = new Map<string, ReplayBuffer>();
  readonly #defaultName: string;
  readonly #expiry: NodeJS.Timeout;

  constructor(core: Core, defaultSession = 'default') {
    this.#core = core;
    this.#defaultName = defaultSession;
    const handler = createMcpHandler(({ era, authInfo }) => {
      const { origin, sender } = (authInfo as AuthInfo).extra as { origin: string; sender: Sender };
      return this.#server(sender.profile, { era, origin, lasts: false });
    });
    core.events.on('policyReloaded', () => handler.notify.toolsChanged());
    // The adapter would serialise a parsed body again, which stalls the server on a large one. So it is given none.
    this.#stateless = toNodeHandler({
      fetch: (request, options) => handler.fetch(request, { ...options, parsedBody: options?.authInfo?.extra?.body }),
    });
    this.#expiry = setInterval(() => this.#expire(), 600_000).unref();
  }

  /** Ends the streams that clients keep open. */
  async close(): Promise<void> {
    clearInterval(this.#expiry);
    await Promise.all([...this.#streamable.values(), ...this.#sse.values()].map(({ transport }) => transport.close()));
  }

  async streamable(context: RequestContext): Promise<void> {
    const { request, response, profile } = context;
    const body = request.method === 'POST' ? await readJson(context) : undefined;
    const id = request.headers['mcp-session-id'];
    const mayBeStateful = typeof id === 'string' || isInitializeRequest(body);
    this.#identify(context, body);
    if (!mayBeStateful || !(await isLegacyRequest(await toWebRequest(request, null), body)))
      return this.#stateless(request, response, null);
    const conversation = typeof id === 'string' ? this.#streamable.get(id) : await this.#begin(context);
    if (conversation?.holder !== holderOf(profile)) return unknownConversation(response);
    const seen = request.method === 'GET' && request.headers['last-event-id'];
    // After an empty stream, a client would ask again and again.
    if (seen && !conversation.replay.continuesAfter(String(seen))) return void response.writeHead(204).end();
    track(conversation, response);
    await conversation.transport.handleRequest(request, response, body);
    if (response.statusCode === 202 && isJSONRPCNotification(body) && body.method === 'notifications/cancelled')
      await releaseStream(conversation, body.params?.requestId as RequestId);
  }

  /** `GET /sse` of the HTTP+SSE transport. */
  async openSse({ response, profile, origin }: RequestContext): Promise<void> {
    const { SSEServerTransport } = await import('@modelcontextprotocol/sdk/server/sse.js');
    const transport = new SSEServerTransport(`${new URL(origin ?? '').pathname.replace(/\/$/, '')}/messages`, response);
    const beat = setInterval(() => response.writableEnded || response.write(':\n\n'), KEEP_ALIVE_MS);
    makeRoom(this.#sse, profile.principal);
    const conversation: Conversation<SseTransport> = {
      principal: profile.principal,
      holder: holderOf(profile),
      transport,
      open: 1,
      lastUsed: Date.now(),
    };
    this.#sse.set(transport.sessionId, conversation);
    response.setHeader('x-accel-buffering', 'no').once('close', () => {
      clearInterval(beat);
      this.#sse.delete(transport.sessionId);
    });
    await this.#server(profile, { era: 'legacy', origin, lasts: true }).connect(transport as unknown as Transport);
  }

  async postSse(context: RequestContext): Promise<void> {
    const conversation = this.#sse.get(context.url.searchParams.get('sessionId') ?? '');
    if (conversation?.holder !== holderOf(context.profile)) return unknownConversation(context.response);
    conversation.lastUsed = Date.now();
    const body = await readJson(context);
    this.#identify(context, body);
    await conversation.transport.handlePostMessage(context.request, context.response, body);
  }

  /** The transports hand `request.auth` to the handler of each message. A connection can carry several people's at once. */
  #identify({ profile, chat, requireUser, request, origin }: RequestContext, body: unknown): void {
    const methods = [body].flat().map((message) => (message as { method?: string } | null)?.method);
    const resumesCall = request.headers['last-event-id'] !== undefined;
    if (resumesCall || methods.some((method) => method !== undefined && !NEED_NO_USER.test(method))) requireUser?.();
    const own = this.#defaults.get(profile.principal) ?? { name: this.#defaultName };
    this.#defaults.set(profile.principal, own);
    const sender: Sender = {
      profile,
      peer: peerOf(request),
      defaultSession: chat ? { name: chat, isChat: true } : own,
    };
    const auth: AuthInfo = { token: '', clientId: profile.principal, scopes: [], extra: { origin, sender, body } };
    (request as IncomingMessage & { auth?: AuthInfo }).auth = auth;
  }

  #server(first: Profile, connection: Pick<Connection, 'era' | 'origin' | 'lasts' | 'onClose'>): Server {
    return createServer(this.#core, {
      ...connection,
      via: 'http',
      instructions: instructionsFor(first),
      senderOf: (context) => context.http?.authInfo?.extra?.sender as Sender,
    });
  }

  async #begin({ profile, origin }: RequestContext): Promise<Resumable> {
    const { principal } = profile;
    const buffer = this.#buffers.get(principal) ?? new ReplayBuffer();
    this.#buffers.set(principal, buffer);
    const replay = new Replay(buffer);
    const transport = new NodeStreamableHTTPServerTransport({
      sessionIdGenerator: randomUUID,
      eventStore: replay,
      onsessioninitialized: (id) => {
        makeRoom(this.#streamable, principal);
        this.#streamable.set(id, conversation);
      },
    });
    const conversation: Resumable = {
      principal,
      holder: holderOf(profile),
      transport,
      replay,
      open: 0,
      lastUsed: Date.now(),
    };
    const onClose = (): void => void this.#streamable.delete(transport.sessionId ?? '');
    await this.#server(profile, { era: 'legacy', origin, lasts: true, onClose }).connect(transport);
    return conversation;
  }

  #expire(): void {
    for (const { open, lastUsed, transport } of this.#streamable.values())
      if (open === 0 && lastUsed < Date.now() - IDLE_MS) void transport.close();
  }
}

function holderOf({ frontEnd, principal }: Profile): string {
  return frontEnd ?? principal;
}

/** A cancelled request gets no answer, but only an answer frees its stream. So one follows the connection's end. */
async function releaseStream({ transport }: Resumable, id: RequestId): Promise<void> {
  transport.closeSSEStream(id);
  await transport.send({ jsonrpc: '2.0', id, error: CANCELLED }).catch(ignore);
}

function track(conversation: Conversation<unknown>, response: ServerResponse): void {
  conversation.open++;
  response.once('close', () => {
    conversation.open--;
    conversation.lastUsed = Date.now();
  });
}

/** A principal's new conversation can push out only its own, and the least used of them. */
function makeRoom(all: Map<string, Conversation<{ close(): Promise<void> }>>, principal: string): void {
  const own = [...all.values()].filter((each) => each.principal === principal);
  if (own.length >= CONVERSATIONS_FOR_EACH)
    void own.sort((a, b) => a.open - b.open || a.lastUsed - b.lastUsed)[0]?.transport.close();
}

/** Another principal's is as unknown as one that has expired. The client then begins again. */
function unknownConversation(response: ServerResponse): void {
  const error = { jsonrpc: '2.0', id: null, error: { code: -32_001, message: 'Session not found' } };
  response.writeHead(404, { 'content-type': 'application/json' }).end(JSON.stringify(error));
}
