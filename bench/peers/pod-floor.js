// The floor on Kubernetes: an HTTP tool that has the bare Python loop in the pod `bare` run `print(1+1)`.
// It prints its address.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { PassThrough } from 'node:stream';
import { Attach, KubeConfig } from '@kubernetes/client-node';
import { toNodeHandler } from '@modelcontextprotocol/node';
import { createMcpHandler, McpServer } from '@modelcontextprotocol/server';

const config = new KubeConfig();
const [stdin, stdout] = [new PassThrough(), new PassThrough()];
config.loadFromDefault();
await new Attach(config).attach('pymcp', 'bare', 'bare', stdout, null, stdin, false);

const handler = createMcpHandler(() => {
  const server = new McpServer({ name: 'floor', version: '1' });
  server.registerTool('run', {}, async () => {
    stdin.write('print(1+1)');
    return { content: [{ type: 'text', text: String(await once(stdout, 'data')) }] };
  });
  return server;
});
const answer = toNodeHandler(handler);
const http = createServer((request, response) => void answer(request, response));
http.listen(0, '127.0.0.1', () => console.log(`http://127.0.0.1:${http.address().port}`));
