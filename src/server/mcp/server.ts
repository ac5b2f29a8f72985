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
import type { Approver } from '../../core/approval/approver.ts';
import type { Caller } from '../../core/caller.ts';
import { ignore } from '../../base/waiting.ts';
import { weakMemo } from '../../base/weak-memo.ts';
import type { Core } from '../../core/core.ts';
import type { Answer } from '../../core/outcome.ts';
import type { Profile } from '../../policy/profile.ts';
import type { Settings } from '../../policy/settings.ts';
import { allTools, listingFor, noSuchTool, offeredTools } from '../../tools/catalogue.ts';
import type { Tool } from '../../tools/define.ts';
import { CARD_URI, cardMetaOf, cardTools, isForCard, readCard, resultForCard, showsCards } from './card.ts';
import { elicit, WaitingCalls } from './elicitation.ts';
import { withProgress } from './progress.ts';
import { getPrompt, prompts } from './prompts.ts';
import { toolResult } from './render.ts';
import { listResources, readResource, resourceTemplates } from './resources.ts';

export type Sender = Pick<Caller, 'profile' | 'peer' | 'defaultSession'>;

export interface Connection extends Pick<Caller, 'via' | 'origin'> {
  instructions: string;
  era: 'legacy' | 'modern';
  /** It carries more than one request, and so can be told that the tools have changed. */
  lasts: boolean;
  onClose?: () => void;
  senderOf: (context: ServerContext, clientName: string | undefined) => Sender;
}

const waitingCallsOf = weakMemo((_: Core) => new WaitingCalls());
const listings = new WeakMap<Profile, ListToolsResult>();

/** One for each connection, and on HTTP for each request. */
export function createServer(core: Core, connection: Connection): Server {
  const { settings } = core;
  const waiting = waitingCallsOf(core);
  const server = new Server(
    { name: 'pymcp', version },
    {
      capabilities: { tools: settings.source.file ? { listChanged: true } : {}, resources: {}, prompts: {} },
      instructions: connection.instructions,
    },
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
    return { ...connection.senderOf(context, client?.name), via, origin, signal: context.mcpReq.signal };
  };

  const abilitiesOf = (context: ServerContext): ClientCapabilities | undefined =>
    metaOf<ClientCapabilities>(context, CLIENT_CAPABILITIES_META_KEY) ?? server.getClientCapabilities();

  server.setRequestHandler('tools/list', (_, context) => {
    // Not before, since a client may start a throw-away server only to learn its protocol. Nor in this turn.
    setTimeout(() => core.warm(), 20).unref();
    const { profile } = callerOf(context);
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
    const [abilities, { profile }] = [abilitiesOf(context), callerOf(context)];
    const ofCard = showsCards(abilities) ? cardTools.find((each) => each.name === name) : undefined;
    const tool = ofCard ?? allTools.find((each) => each.name === name);
    if (!tool || tool.offered?.(settings, profile) === false)
      throw new ProtocolError(ProtocolErrorCode.InvalidParams, noSuchTool(name, 'tools/list'));
    core.warm();
    if (isForCard(tool))
      return resultForCard(await tool.call(core, { ...callerOf(context), leavesNotices: true }, given));
    const start = (approver?: Approver, signal = context.mcpReq.signal, current = () => context): Promise<Answer> =>
      withProgress(core.events, { ...callerOf(context), approver, signal }, current, (caller) =>
        tool.call(core, caller, given),
      );
    // The card reads the fields.
    if (ofCard) return toolResult(await start(), { ...settings, structured_output: true });
    if (
      !(tool.asksPerson || profile.confirmation === 'ask') ||
      settings.approvals.by !== 'client' ||
      !canAsk(abilities)
    )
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
  const { outputSchema, ...rest } = listingFor(tool, profile);
  return (settings.structured_output ? { ...rest, outputSchema } : rest) as ListToolsResult['tools'][number];
}

function canAsk({ elicitation }: ClientCapabilities = {}): boolean {
  return elicitation !== undefined && (elicitation.form !== undefined || elicitation.url === undefined);
}
