import { type Duplex, finished } from 'node:stream';
import type { Container, ContainerListener } from '../sandbox/backend.ts';
import { demultiplexer } from './demux.ts';

/** Hands what a container prints to the listener, and returns what writes to its stdin. */
export function listenTo(attachment: Duplex, listener: ContainerListener): Container['write'] {
  const split = demultiplexer((stream, bytes) => (stream === 1 ? listener.onStdout(bytes) : listener.onStderr(bytes)));
  finished(attachment.on('data', split).resume(), { writable: false }, () => listener.onClose());
  return (parts) => {
    attachment.cork();
    for (const part of parts) attachment.write(part);
    attachment.uncork();
  };
}
