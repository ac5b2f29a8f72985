import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ClientCapabilities,
  type Implementation,
  type ListToolsResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { version } from '../../base/package.ts';
import { shorten } from '../../base/text.ts';
import { ignore } from '../../base/waiting.ts';
import type { Settings } from '../../policy/settings.ts';
import type { Caller } from '../../core/call.ts';
import type { Runtime } from '../../core/core.ts';
import { listingOf, offeredTools } from '../../tools/catalogue.ts';
import type { Tool } from '../../tools/define.ts';
import { invoke } from '../../tools/invoke.ts';
import { converse } from './elicitation.ts';
import { getPrompt, prompts } from './prompts.ts';
import { toolResult } from './render.ts';
import { listResources, readResource, resourceTemplates } from './resources.ts';

export interface Connection extends Pick<Caller, 'profile' | 'via' | 'origin'> {
  era: 'legacy' | 'modern';
  peer?: () => Caller['peer'];
  defaultSession: (clientName: string | undefined) => Caller['defaultSession'];
}

const INSTRUCTIONS =
  'Runs Python in a gVisor sandbox. At the start of each conversation pass `session: "new"`, and from then on the session name ' +
  'that came back, so that conversations do not mix. Files are in /workspace and last for weeks; variables last until the session has ' +
  "been idle for a while. The user's own disk is out of reach, but for the folders that list_directory names as shared. " +
  'Before a risky step use `dry_run`; after a bad one, undo. Pass `confirm` only for what the user wants destroyed. Hand results over with export_file.';

const NOBODY = new Set<string>();
const catalogues = new WeakMap<Settings, { byName: Map<string, Tool>; listed?: ListToolsResult }>();

/** One for each connection, and on HTTP for each request. All that lasts is in the runtime. */
export function createServer(runtime: Runtime, connection: Connection): Server {
  const { settings } = runtime;
  const catalogue = catalogues.get(settings) ?? {
    byName: new Map(offeredTools(settings).map((tool) => [tool.name, tool])),
  };
  catalogues.set(settings, catalogue);
  const server = new Server(
    { name: 'pymcp', version },
    { capabilities: { tools: {}, resources: {}, prompts: {} }, instructions: INSTRUCTIONS },
  );
  const told = <T>(context: ServerContext, key: string): T | undefined =>
    (context.mcpReq.envelope as Record<string, T> | undefined)?.[key];
  const callerOf = (context: ServerContext, approved = NOBODY): Caller => {
    const client = told<Implementation>(context, CLIENT_INFO_META_KEY) ?? server.getClientVersion();
    const { profile, via, origin } = connection;
    return {
      profile,
      via,
      origin,
      peer: connection.peer?.(),
      defaultSession: connection.defaultSession(client?.name),
      signal: context.mcpReq.signal,
      approved,
      onProgress: progressOf(context),
    };
  };

  server.setRequestHandler('tools/list', () => {
    // Not before, since a client may start a throw-away server only to learn its protocol. Nor in this turn.
    setTimeout(() => runtime.warm(), 20).unref();
    catalogue.listed ??= { tools: [...catalogue.byName.values()].map((tool) => listed(tool, settings)) };
    return catalogue.listed;
  });
  server.setRequestHandler('tools/call', async ({ params: { name, arguments: given = {} } }, context) => {
    const tool = catalogue.byName.get(name);
    if (!tool) throw unknownTool(name);
    runtime.warm();
    const abilities = told<ClientCapabilities>(context, CLIENT_CAPABILITIES_META_KEY) ?? server.getClientCapabilities();
    const answer = await converse({
      context,
      era: connection.era,
      canAsk:
        abilities?.elicitation !== undefined &&
        (abilities.elicitation.form !== undefined || abilities.elicitation.url === undefined),
      waitMs: settings.elicitation_secs * 1000,
      principal: connection.profile.principal,
      subject: [name, given],
      attempt: (approved, session) =>
        invoke(runtime, callerOf(context, approved), tool, session === undefined ? given : { ...given, session }),
    });
    return 'fields' in answer
      ? toolResult(answer as Parameters<typeof toolResult>[0], settings.structured_output)
      : answer;
  });
  server.setRequestHandler('resources/list', ({ params }, context) =>
    listResources(runtime, callerOf(context), params?.cursor),
  );
  server.setRequestHandler('resources/templates/list', () => ({ resourceTemplates }));
  server.setRequestHandler('resources/read', ({ params }, context) =>
    readResource(runtime, callerOf(context), params.uri),
  );
  server.setRequestHandler('prompts/list', () => ({ prompts }));
  server.setRequestHandler('prompts/get', ({ params }) => getPrompt(params.name, params.arguments));
  return server;
}

/** A client that sees an output schema demands structured content. */
function listed(tool: Tool, settings: Settings): ListToolsResult['tools'][number] {
  const { outputSchema, ...rest } = listingOf(tool);
  return (settings.structured_output ? { ...rest, outputSchema } : rest) as ListToolsResult['tools'][number];
}

function unknownTool(name: string): ProtocolError {
  const why =
    name === 'execute_shell'
      ? 'It is offered only when the server has MCP_ALLOW_SYSTEM_ACCESS=true.'
      : 'tools/list names those that exist.';
  return new ProtocolError(
    ProtocolErrorCode.InvalidParams,
    `There is no tool ${JSON.stringify(shorten(name, 80))}. ${why}`,
  );
}

function progressOf({ mcpReq }: ServerContext): Caller['onProgress'] {
  const progressToken = mcpReq._meta?.progressToken;
  if (progressToken === undefined) return undefined;
  let progress = 0;
  return (message) =>
    void mcpReq
      .notify({ method: 'notifications/progress', params: { progressToken, progress: ++progress, message } })
      .catch(ignore);
}
