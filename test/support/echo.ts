import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { atEnd } from './cleanup.ts';
import { OTHER_LOOPBACK } from './servers.ts';

/** A TCP server that sends back what it gets. `open` has the connections that have not closed. */
export async function echoServer(address = OTHER_LOOPBACK) {
  const open = new Set<Socket>();
  const server = createServer((socket) => {
    open.add(socket.on('error', () => {}).once('close', () => open.delete(socket)));
    socket.pipe(socket);
  });
  await once(server.listen(0, address), 'listening');
  atEnd(() => (open.forEach((socket) => socket.destroy()), server.close()));
  const { port } = server.address() as AddressInfo;
  /** Code that leaves a connection in `s`, and gives what has come back on it. */
  const talk = `import socket; s = socket.create_connection(('${address}', ${port})); s.sendall(b'hi'); s.recv(2).decode()`;
  return { open, port, host: `${address}:${port}`, talk };
}
