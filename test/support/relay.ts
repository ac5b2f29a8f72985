import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { ignore } from '../../src/base/waiting.ts';
import { atEnd } from './cleanup.ts';

/** A relay to the server whose connections can be cut. */
export async function relayTo(port: number): Promise<{ origin: string; cut: () => void }> {
  const open = new Set<Socket>();
  const relay = createServer((client) => {
    const onward = connect(port, '127.0.0.1');
    open.add(client);
    for (const [one, other] of [
      [client, onward],
      [onward, client],
    ] as const)
      one
        .on('error', ignore)
        .on('close', () => (open.delete(one), other.destroy()))
        .pipe(other);
  });
  await once(relay.listen(0, '127.0.0.1'), 'listening');
  atEnd(() => relay.close());
  return {
    origin: `http://127.0.0.1:${(relay.address() as AddressInfo).port}`,
    cut: () => open.forEach((socket) => socket.destroy()),
  };
}
