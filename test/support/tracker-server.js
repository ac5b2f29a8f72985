// An MCP server that writes its JSON itself, so that no SDK rounds a number. Run, it serves stdio.
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';

const PICTURE = 'iVBORw0KGgo=';
const outputSchema = '{"type":"object","properties":{"id":{"type":"integer","maximum":9223372036854775807}}}';
const said = (words) => JSON.stringify({ type: 'text', text: words });
let writes = 0;
const tools = {
  id: (line) =>
    `"content":[],"structuredContent":{"id":1152921504606846977,"sent":"${/"n":([^,}]*)/.exec(line)?.[1]}"}`,
  issue: () => `"content":[${said(`SHOP-12 next_page_token eu-west ${process.env.API_TOKEN}`)}]`,
  chart: () =>
    `"content":[${said('{ "rows": 2 }')},${said('Two rows were dropped.')},{"type":"image","mimeType":"image/png","data":"${PICTURE}"}],"structuredContent":{"rows":2}`,
  write: () => `"content":[${said(String(++writes))}]`,
  grow: (_, send) => {
    tools.added = () => `"content":[${said('new')}]`;
    send('{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}');
    return '"content":[]';
  },
};

function answer(line, send) {
  const { id, method, params } = JSON.parse(line);
  const listed = (name) =>
    `{"name":"${name}","inputSchema":{"type":"object"}${name === 'id' ? `,"outputSchema":${outputSchema}` : ''}}`;
  const result = {
    initialize: () =>
      '"protocolVersion":"2025-06-18","capabilities":{"tools":{"listChanged":true}},"serverInfo":{"name":"t","version":"1"}',
    'tools/list': () => `"tools":[${Object.keys(tools).map(listed).join()}]`,
    'tools/call': () => tools[params.name](line, send),
  }[method]?.();
  if (id === undefined) return;
  send(
    `{"jsonrpc":"2.0","id":${JSON.stringify(id)},${result ? `"result":{${result}}` : '"error":{"code":-32601,"message":"no"}'}}`,
  );
}

export const overHttp = async (request, response) => {
  if (request.method !== 'POST') return response.writeHead(405).end();
  const lines = [];
  answer(await text(request), (line) => lines.push(`data: ${line}\n\n`));
  response.writeHead(lines.length > 0 ? 200 : 202, { 'content-type': 'text/event-stream' }).end(lines.join(''));
};

if (process.argv[1]?.endsWith('tracker-server.js'))
  createInterface(process.stdin).on('line', (line) => answer(line, console.log));
