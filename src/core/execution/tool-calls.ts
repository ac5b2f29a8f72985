import type { Duplex } from 'node:stream';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import { weakMemo } from '../../base/weak-memo.ts';
import { parseExact, stringifyExact } from '../../base/big-integers.ts';
import { asPymcpError, PymcpError } from '../../base/errors.ts';
import { encodeJson, JsonText } from '../../base/json.ts';
import { MB, sha256 } from '../../base/text.ts';
import { isAllowed, isReadOnly, type McpServers, type ServerHandle } from '../../gateway/mcp-servers.ts';
import type { Session } from '../../sessions/session.ts';
import { partsOf } from '../approval/parts.ts';
import { NeedsConfirmation } from '../outcome.ts';
import type { Uses } from '../services.ts';
import { type Ticket, ticketsOf } from './tickets.ts';
import { type ToolValue, valueOf } from './tool-results.ts';

/** What src/guest/mcp_tools.py sends. Without a tool, it asks for the list. */
const requestSchema = z.object({
  server: z.string().max(100),
  tool: z.string().max(200).optional(),
  arguments: z.record(z.string(), z.unknown()).default({}),
  ticket: z.string().max(100),
  /** False for a thread or a task that an earlier execution has left. */
  is_own: z.boolean().default(false),
});

type Request = z.output<typeof requestSchema> & { bytes: number };
type ToolServices = Uses<'settings' | 'events'> & { servers: McpServers };

/** Further requests are not read meanwhile, which bounds the memory. */
const turnsOf = weakMemo((_: Session) => pLimit(8));

/** Answers one request of code's, with `value` or `error`. */
export function serveTools(session: Session, connection: Duplex, services: ToolServices): Promise<void> {
  const largest = Math.max(
    0,
    ...session.profile.mcpServers.map((name) => services.settings.mcp_servers[name]?.max_mb ?? 0),
  );
  return turnsOf(session)(async () => {
    const gone = new AbortController();
    connection.once('close', () => gone.abort());
    const answer = await readRequest(connection, largest * MB)
      .then(async (request) =>
        masked(await answerTo(request, session, gone.signal, services), request, session, services),
      )
      .catch((error: unknown) => ({ error: services.servers.masks.mask(asPymcpError(error).message) }));
    for (const part of await encodeJson(answer)) connection.write(part);
    await new Promise((resolve) =>
      connection.destroyed ? resolve(undefined) : connection.once('close', resolve).resume().end(),
    );
  });
}

function masked(answer: ToolValue, { server, tool }: Request, session: Session, { servers }: ToolServices): ToolValue {
  const { masks } = servers;
  const shown = {
    value: masks.maskData(answer.value),
    ...(answer.content && { content: masks.maskAll(answer.content) }),
  };
  if (tool !== undefined && !isDeepStrictEqual(shown, answer))
    session.notify(
      `In a result of ${server}.${tool}, [masked] stands for what looks like a server's credential. If it is not one, the operator can list the real ones in \`mcp_servers.NAME.masked\`.`,
    );
  if (answer.content)
    session.notify(
      `${server}.${tool} gave pictures or text beside its structured content. They are in the result's \`.content\`.`,
    );
  return shown;
}

export async function readRequest(connection: Duplex, maxBytes: number): Promise<Request> {
  const json = new JsonText();
  let bytes = 0;
  for await (const chunk of connection.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > maxBytes) throw tooLarge(maxBytes / MB);
    json.add(chunk);
  }
  try {
    return { ...requestSchema.parse(parseExact(json.take())), bytes };
  } catch {
    throw new PymcpError('invalid_argument', 'That is not a request of mcp_tools.');
  }
}

function tooLarge(mb: number): PymcpError {
  return new PymcpError('too_large', `The arguments are larger than ${mb} MB (max_mb).`);
}

async function answerTo(
  request: Request,
  session: Session,
  gone: AbortSignal,
  services: ToolServices,
): Promise<ToolValue> {
  const { principal, mcpServers } = session.profile;
  const policy = mcpServers.includes(request.server) ? services.settings.mcp_servers[request.server] : undefined;
  if (!policy) throw new PymcpError('forbidden', `There is no MCP server ${request.server}.`);
  const server = { name: request.server, policy, principal };
  if (request.tool === undefined) {
    const tools = await services.servers.tools(server);
    return { value: tools.map((tool) => ({ ...tool, read_only: isReadOnly(policy, tool.name) })) };
  }
  const ticket = ticketsOf(session).get(request.ticket);
  if (!ticket) throw new PymcpError('forbidden', 'A tool can be called only while the execution that calls it runs.');
  const count = (ticket.calls.get(server.name) ?? 0) + 1;
  ticket.calls.set(server.name, count);
  const tooMany = new PymcpError(
    'quota_exceeded',
    `An execution may call ${server.name} ${policy.max_calls} times (max_calls).`,
  );
  // Only the first call past the bound is in the audit log.
  if (count > policy.max_calls + 1) throw tooMany;
  const details = {
    server: server.name,
    mcp_tool: request.tool,
    arguments_sha256: sha256(stringifyExact(request.arguments)),
  };
  const record = { ...ticket.call.record, code: undefined, ...details };
  const began = performance.now();
  let outcome = 'refused';
  try {
    if (count > policy.max_calls) throw tooMany;
    await authorise({ ...request, tool: request.tool }, server, ticket, details);
    outcome = 'failed';
    session.reach.note('tools', `${server.name}.${request.tool}`);
    const result = await services.servers.call(
      server,
      request.tool,
      request.arguments,
      AbortSignal.any([gone, ticket.signal]),
    );
    const answer = valueOf(result);
    if (result.isError)
      throw new PymcpError(
        'invalid_argument',
        typeof answer.value === 'string' ? answer.value : stringifyExact(answer.value),
      );
    outcome = 'ok';
    return answer;
  } catch (error) {
    if (outcome === 'refused') session.notify(asPymcpError(error).message);
    throw error;
  } finally {
    services.events.emit('toolCalled', record, { outcome, ms: Math.round(performance.now() - began) });
  }
}

async function authorise(
  request: Request & { tool: string },
  { name, policy }: ServerHandle,
  { call, signal }: Ticket,
  details: object,
): Promise<void> {
  const whole = `${name}.${request.tool}`;
  if (call.dryRun) throw new PymcpError('forbidden', 'A dry run makes no call to an MCP server.');
  if (!isAllowed(policy, request.tool)) throw new PymcpError('forbidden', `The policy does not allow ${whole}.`);
  if (request.bytes > policy.max_mb * MB) throw tooLarge(policy.max_mb);
  if (isReadOnly(policy, request.tool)) return;
  if (!request.is_own)
    throw new PymcpError(
      'forbidden',
      `${whole} was not called: a thread or a task of an earlier execution asked for it, and a \`confirm\` covers only its own.`,
    );
  const proposal = {
    act: { kind: 'tool' as const, destructive: true, dryRun: false },
    preview: `The running code would call ${whole}, a tool of another MCP server. Undo cannot take that back.`,
    parts: () => partsOf({ Arguments: stringifyExact(request.arguments, 2) }),
  };
  await call.gate.passWhileRunning(proposal, details, signal).catch((error: unknown) => {
    throw error instanceof NeedsConfirmation
      ? new PymcpError(
          'forbidden',
          `${whole} is not listed as read-only, and was not called. It needs an execution with \`confirm: true\`.`,
        )
      : error;
  });
}
