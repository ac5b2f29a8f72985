// The least that an upload can cost: HTTP, piped over attach to the container with the given id. It prints its port.
import { once } from 'node:events';
import { createServer } from 'node:http';
import Docker from 'dockerode';

const options = { stream: true, stdin: true, stdout: true, hijack: true, _body: Buffer.alloc(0) };
const stream = await new Docker().getContainer(process.argv[2]).attach(options);
const server = createServer((request, response) => {
  stream.write('i');
  request.pipe(stream, { end: false });
  void once(stream, 'data').then(() => response.end());
}).listen(0, '127.0.0.1', () => console.log(server.address().port));
process.stdin.resume().on('end', () => process.exit());
