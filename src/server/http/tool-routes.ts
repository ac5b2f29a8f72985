import { PymcpError } from '../../base/errors.ts';
import { version } from '../../base/package.ts';
import type { Answer, Picture } from '../../core/outcome.ts';
import type { Profile } from '../../policy/profile.ts';
import { listingFor, noSuchTool, offeredTools } from '../../tools/catalogue.ts';
import type { Tool } from '../../tools/define.ts';
import { instructionsFor } from '../../tools/instructions.ts';
import { readJson } from './bodies.ts';
import { callerOf, type RequestContext } from './context.ts';
import { sendJson } from './responses.ts';
import { handle, type Router } from './router.ts';

const PICTURES = { type: 'array', items: { type: 'string' }, description: 'Each as a `data:` URL.' };

/** The tools over plain HTTP. */
export function addToolRoutes(router: Router): void {
  const toolsOf = ({ core, profile }: RequestContext): Tool[] => offeredTools(core.settings, profile);
  router
    .get(
      '/openapi.json',
      handle(async (context) => sendJson(context.response, 200, openApiOf(toolsOf(context), context.profile))),
    )
    .post(
      '/api/tools/:name',
      handle(async (context, { name = '' }) =>
        sendJson(context.response, 200, withPictures(await callTool(context, toolsOf(context), name))),
      ),
    );
}

/** The caller is an agent, as over MCP: it needs `confirm`, and gets the session's notices. */
export async function callTool(context: RequestContext, tools: Tool[], name: string): Promise<Answer> {
  const tool = tools.find((each) => each.name === name);
  if (!tool)
    throw new PymcpError('not_found', noSuchTool(name, '/openapi.json'), 'Call one of the tools that are listed.');
  const { 'content-length': length = '0', 'transfer-encoding': coding } = context.request.headers;
  const given = coding || length !== '0' ? await readJson(context) : {};
  if (typeof given !== 'object' || given === null || Array.isArray(given))
    throw new PymcpError('invalid_argument', "The body has to be a JSON object, with the tool's arguments.");
  const caller = { ...callerOf(context), direct: false, leavesNotices: false };
  return tool.call(context.core, caller, given as Record<string, unknown>);
}

export function dataUrlOf({ mimeType, data }: Picture): string {
  return `data:${mimeType};base64,${data}`;
}

export function withPictures({ result, pictures }: Answer): object {
  return pictures.length > 0 ? { ...result, pictures: pictures.map(dataUrlOf) } : result;
}

export function openApiOf(tools: Tool[], profile: Profile): object {
  const json = (schema: object): object => ({ 'application/json': { schema } });
  const paths = tools.map((tool) => {
    const { name, title, description, inputSchema, outputSchema } = listingFor(tool, profile);
    const result = { ...outputSchema, properties: { ...outputSchema.properties, pictures: PICTURES } };
    const post = {
      operationId: name,
      summary: title,
      description,
      requestBody: { required: true, content: json(inputSchema) },
      responses: {
        200: { description: "The tool's result. Its `status` says whether it succeeded.", content: json(result) },
        default: { description: 'The request was refused, and `error` says why.' },
      },
    };
    return [`/api/tools/${name}`, { post }];
  });
  return {
    openapi: '3.1.0',
    info: { title: 'pymcp', version, description: instructionsFor(profile) },
    // Relative to this document, so that it holds behind a proxy.
    servers: [{ url: '.' }],
    security: [{ token: [] }],
    components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
    paths: Object.fromEntries(paths),
  };
}
