// An MCP server on stdio that can hang, die and say too much.
import { Server } from '@modelcontextprotocol/sdk/server/index.js';
import { StdioServerTransport } from '@modelcontextprotocol/sdk/server/stdio.js';
import { CallToolRequestSchema, ListToolsRequestSchema } from '@modelcontextprotocol/sdk/types.js';

const tools = {
  pid: () => process.pid,
  slow: () => new Promise((resolve) => setTimeout(resolve, 2500, 'done')),
  hang: () => new Promise(() => {}),
  freeze: () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 60_000),
  settings: () => ['GITHUB_PAT', 'DSN', 'AUTH_ENABLED'].map((name) => process.env[name]).join(' '),
  die: () => process.exit(1),
  flood: () => 'x'.repeat(2 << 20),
};
const server = new Server({ name: 'flaky', version: '1' }, { capabilities: { tools: {} } });
server.setRequestHandler(ListToolsRequestSchema, () => ({
  tools: Object.keys(tools).map((name) => ({ name, inputSchema: { type: 'object' } })),
}));
server.setRequestHandler(CallToolRequestSchema, async ({ params }) => ({
  content: [{ type: 'text', text: String(await tools[params.name]()) }],
}));
await server.connect(new StdioServerTransport());
