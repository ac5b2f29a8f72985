// The least that any server of this design can cost: an MCP tool that sends code over attach to a bare Python loop.
// With a container's id, it has the tool `run`. With a JSON file, it only lists the tools that are in that.
import { readFileSync } from 'node:fs';
import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const given = process.argv[2];
const listing = given.endsWith('.json') && JSON.parse(readFileSync(given, 'utf8'));
const run = !listing && (await attach(given));

serveStdio(() => {
  const floor = new McpServer({ name: 'floor', version: '1' }, { capabilities: { tools: {} } });
  floor.server.setRequestHandler('tools/list', () => listing || { tools: [] });
  floor.server.setRequestHandler('tools/call', async ({ params }) => ({
    content: [{ type: 'text', text: await run(params.arguments.code) }],
  }));
  return floor;
});
process.stdin.on('end', () => process.exit());

async function attach(id) {
  const { default: Docker } = await import('dockerode');
  const options = { stream: true, stdin: true, stdout: true, hijack: true, _body: Buffer.alloc(0) };
  const stream = await new Docker().getContainer(id).attach(options);
  return (code) =>
    new Promise((resolve) => {
      stream.once('data', (chunk) => resolve(chunk.toString('utf8', 8)));
      stream.write(code);
    });
}
