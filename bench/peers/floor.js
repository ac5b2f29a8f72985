// The least that any server of this design can cost: an MCP tool that does one echo over attach.
// With no argument it is an empty server on the same SDK. With a container's id, it has the tool `echo`.
import { McpServer } from '@modelcontextprotocol/server';
import { serveStdio } from '@modelcontextprotocol/server/stdio';

const echo = process.argv[2] && (await attach(process.argv[2]));

serveStdio(() => {
  const server = new McpServer({ name: 'floor', version: '1' }, { capabilities: { tools: {} } });
  if (echo) server.registerTool('echo', {}, async () => ({ content: [{ type: 'text', text: await echo() }] }));
  return server;
});
process.stdin.on('end', () => process.exit());

async function attach(id) {
  const { default: Docker } = await import('dockerode');
  const options = { stream: true, stdin: true, stdout: true, hijack: true, _body: Buffer.alloc(0) };
  const stream = await new Docker().getContainer(id).attach(options);
  return () =>
    new Promise((resolve) => {
      stream.once('data', (chunk) => resolve(chunk.toString('utf8', 8)));
      stream.write('2');
    });
}
