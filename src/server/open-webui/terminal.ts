import { PymcpError } from '../../base/errors.ts';
import type { Answer } from '../../core/outcome.ts';
import { offeredTools } from '../../tools/catalogue.ts';
import type { Tool } from '../../tools/define.ts';
import { displayFileTool } from '../../tools/display-file.ts';
import { instructionsFor } from '../../tools/instructions.ts';
import type { RequestContext } from '../http/context.ts';
import { sendJson } from '../http/responses.ts';
import { handle, type Router } from '../http/router.ts';
import { callTool, dataUrlOf, openApiOf, withPictures } from '../http/tool-routes.ts';
import { addFileRoutes } from './files.ts';

const IN_OPEN_WEBUI =
  "The user's attachments are in /workspace. Plots that code shows appear in the chat by themselves. To give the user a file, call display_file with `inline: true`.";

/** Tells Open WebUI's frame how high its content is. */
const SIZING =
  "<script>new ResizeObserver(() => parent.postMessage({ type: 'iframe:height', height: document.body.scrollHeight }, '*')).observe(document.body)</script>";

/** The protocol of Open WebUI's terminal servers, below /open-webui. It has no interactive terminal. */
export function addOpenWebUi(router: Router): void {
  const toolsOf = ({ core, profile }: RequestContext): Tool[] => [
    ...offeredTools(core.settings, profile),
    displayFileTool,
  ];
  const answering = (answer: (context: RequestContext) => object): ReturnType<typeof handle> =>
    handle(async (context) => sendJson(context.response, 200, answer(context)));
  const base = router.basePath('/open-webui').use((c, next) => {
    if (c.var.context.profile.hasChats) return next();
    throw new PymcpError(
      'forbidden',
      "This token's principal has no `acts_for` with a `session_header`, so all of Open WebUI's users would share one session.",
      'Ask the operator to add that to the policy, as docs/chat.md shows.',
    );
  });
  base
    .get(
      '/openapi.json',
      answering((context) => openApiOf(toolsOf(context), context.profile)),
    )
    .get(
      '/api/config',
      answering(() => ({ features: { terminal: false, notebooks: false, system: true } })),
    )
    .get(
      '/system',
      answering(({ profile }) => ({ prompt: `${instructionsFor(profile)} ${IN_OPEN_WEBUI}` })),
    )
    // It asks for these at each turn, which is the one request that has the user's name.
    .get(
      '/skills',
      answering(() => []),
    )
    .get(
      '/ports',
      answering(() => ({ ports: [] })),
    )
    .post(
      '/api/tools/:name',
      handle(async (context, { name = '' }) =>
        sendAnswer(context, name, await callTool(context, toolsOf(context), name)),
      ),
    );
  addFileRoutes(base);
}

/**
 * Open WebUI shows a result's pictures to the model alone. Of a pair that is marked as inline HTML, it puts the first into the
 * chat, in a sandboxed frame, and gives the model the second.
 */
function sendAnswer({ response }: RequestContext, name: string, answer: Answer): void {
  // Without this, it would offer the file whatever had gone wrong.
  const result = { ...(name === displayFileTool.name && { exists: false }), ...withPictures(answer) };
  if (answer.pictures.length === 0 || name === 'read_file') return sendJson(response, 200, result);
  const pictures = answer.pictures.map(
    (picture) => `<img alt="A plot" style="display:block;max-width:100%;background:#fff" src="${dataUrlOf(picture)}">`,
  );
  response
    .writeHead(200, { 'Content-Type': 'application/json; first="text/html"', 'Content-Disposition': 'inline' })
    .end(JSON.stringify([`<!doctype html><body style="margin:0">${pictures.join('')}${SIZING}</body>`, result]));
}
