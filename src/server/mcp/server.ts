import {
  CLIENT_CAPABILITIES_META_KEY,
  CLIENT_INFO_META_KEY,
  type ClientCapabilities,
  type Implementation,
  isInputRequiredResult,
  type ListToolsResult,
  ProtocolError,
  ProtocolErrorCode,
  Server,
  type ServerContext,
} from '@modelcontextprotocol/server';
import { version } from '../../base/package.ts';
import { shorten } from '../../base/text.ts';
import type { Approver } from '../../core/approval/approver.ts';
import type { Caller } from '../../core/caller.ts';
import { ignore } from '../../base/waiting.ts';
import { weakMemo } from '../../base/weak-memo.ts';
import type { Core } from '../../core/core.ts';
import type { Answer } from '../../core/outcome.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Settings } from '../../policy/settings.ts';
import { allTools, listingOf, offeredTools } from '../../tools/catalogue.ts';
import type { Tool } from '../../tools/define.ts';
import { CARD_URI, cardMetaOf, cardTools, isForCard, readCard, resultForCard, showsCards } from './card.ts';
import { elicit, WaitingCalls } from './elicitation.ts';
import { withProgress } from './progress.ts';
import { getPrompt, prompts } from './prompts.ts';
import { toolResult } from './render.ts';
import { listResources, readResource, resourceTemplates } from './resources.ts';

export interface Connection extends Pick<Caller, 'via' | 'origin'> {
  profile: () => Profile;
  era: 'legacy' | 'modern';
  /** It carries more than one request, and so can be told that the tools have changed. */
  lasts: boolean;
  onClose?: () => void;
  peer?: () => Caller['peer'];
  defaultSession: (clientName: string | undefined) => Caller['defaultSession'];
}

const INSTRUCTIONS =
  'Runs Python in a gVisor sandbox. At the start of each conversation pass `session: "new"`, and from then on the session name ' +
  'that came back, so that conversations do not mix. Files are in /workspace and last for weeks. So do variables, ' +
  "unless a notice says otherwise. You cannot read the user's disk, except for the shared folders that list_directory names. Call request_upload to get other files. " +
  'Before a risky step use `dry_run`; after a bad one, undo. Pass `confirm` only for what the user wants destroyed. Hand results over with export_file.';

const OFFERED_IF = new Map([
  ['execute_shell', 'It is offered only when the server has MCP_ALLOW_SYSTEM_ACCESS=true.'],
  ['import_files', 'It is offered only when a folder is shared. Call request_upload.'],
  ['open_preview', 'On HTTP it is offered only when the server has PYMCP_PREVIEW_URL.'],
  ['request_access', 'It is offered only when the policy has `network.may_request`.'],
  ['show', 'It is offered only to a client that shows MCP Apps. Call export_file.'],
  ['apply_changes', 'It is offered only with a `--writable` folder. The user can run `pymcp diff` and `pymcp apply`.'],
]);

const waitingCallsOf = weakMemo((_: Core) => new WaitingCalls());
const listings = new WeakMap<Profile, ListToolsResult>();

/** One for each connection, and on HTTP for each request. */
export function createServer(core: Core, connection: Connection): Server {
  const { settings } = core;
  const waiting = waitingCallsOf(core);
  const server = new Server(
    { name: 'pymcp', version },
    { capabilities: { tools: settings.source.file ? { listChanged: true } : {}, resources: {}, prompts: {} }, instructions: INSTRUCTIONS },
  );
  if (connection.lasts) {
    const announce = (): void => void server.sendToolListChanged().catch(ignore);
    core.events.on('policyReloaded', announce);
    server.onclose = () => (core.events.off('policyReloaded', announce), connection.onClose?.());
  }
  const metaOf = <T>(context: ServerContext, key: string): T | undefined =>
    (context.mcpReq.envelope as Record<string, T> | undefined)?.[key];
  const callerOf = (context: ServerContext): Caller => {
    const client = metaOf<Implementation>(context, CLIENT_INFO_META_KEY) ?? server.getClientVersion();
    const { via, origin } = connection;
    return {
      profile: connection.profile(),
      via,
      origin,
      peer: connection.peer?.(),
      defaultSession: connection.defaultSession(client?.name),
      signal: context.mcpReq.signal,
    };
  };

  const abilitiesOf = (context: ServerContext): ClientCapabilities | undefined =>
    metaOf<ClientCapabilities>(context, CLIENT_CAPABILITIES_META_KEY) ?? server.getClientCapabilities();

  server.setRequestHandler('tools/list', (_, context) => {
    // Not before, since a client may start a throw-away server only to learn its protocol. Nor in this turn.
    setTimeout(() => core.warm(), 20).unref();
    const profile = connection.profile();
    if (showsCards(abilitiesOf(context))) {
      const tools = [...offeredTools(settings, profile), ...cardTools];
      return { tools: tools.map((tool) => ({ ...listed(tool, settings, profile), _meta: cardMetaOf(tool) })) };
    }
    const listing = listings.get(profile) ?? {
      tools: offeredTools(settings, profile).map((tool) => listed(tool, settings, profile)),
    };
    listings.set(profile, listing);
    return listing;
  });
  server.setRequestHandler('tools/call', async ({ params: { name, arguments: given = {} } }, context) => {
    const [abilities, profile] = [abilitiesOf(context), connection.profile()];
    const ofCard = showsCards(abilities) ? cardTools.find((each) => each.name === name) : undefined;
    const tool = ofCard ?? allTools.find((each) => each.name === name);
    if (!tool || tool.offered?.(settings, profile) === false) throw unknownTool(name);
    core.warm();
    if (isForCard(tool))
      return resultForCard(await tool.call(core, { ...callerOf(context), leavesNotices: true }, given));
    const start = (approver?: Approver, signal = context.mcpReq.signal, current = () => context): Promise<Answer> =>
      withProgress(core.events, { ...callerOf(context), approver, signal }, current, (caller) =>
        tool.call(core, caller, given),
      );
    // The card reads the fields.
    if (ofCard) return toolResult(await start(), { ...settings, structured_output: true });
    if (!(tool.asksPerson || profile.confirmation === 'ask') || settings.approvals.by !== 'client' || !canAsk(abilities))
      return toolResult(await start(), settings);
    const request = {
      context,
      waitMs: settings.elicitation_secs * 1000,
      principal: profile.principal,
      subject: [name, given],
    };
    const answer = await (connection.era === 'modern' ? waiting.serve(request, start) : start(elicit(request)));
    return isInputRequiredResult(answer) ? answer : toolResult(answer, settings);
  });
  server.setRequestHandler('resources/list', ({ params }, context) =>
    listResources(core, callerOf(context), params?.cursor),
  );
  server.setRequestHandler('resources/templates/list', () => ({ resourceTemplates }));
  server.setRequestHandler('resources/read', ({ params }, context) =>
    params.uri === CARD_URI ? readCard() : readResource(core, callerOf(context), params.uri),
  );
  server.setRequestHandler('prompts/list', () => ({ prompts }));
  server.setRequestHandler('prompts/get', ({ params }) => getPrompt(params.name, params.arguments));
  return server;
}

/** A client that sees an output schema demands structured content. */
function listed(tool: Tool, settings: Settings, profile: Profile): ListToolsResult['tools'][number] {
  const description = [tool.description, ...(tool.remarks?.(profile) ?? [])].join(' ');
  const { outputSchema, ...rest } = { ...listingOf(tool), description };
  return (settings.structured_output ? { ...rest, outputSchema } : rest) as ListToolsResult['tools'][number];
}

function unknownTool(name: string): ProtocolError {
  const why = OFFERED_IF.get(name) ?? 'tools/list names those that exist.';
  return new ProtocolError(
    ProtocolErrorCode.InvalidParams,
    `There is no tool ${JSON.stringify(shorten(name, 80))}. ${why}`,
  );
}

function canAsk({ elicitation }: ClientCapabilities = {}): boolean {
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}
