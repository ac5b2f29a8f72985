/** Splits an attach stream into stdout (1) and stderr (2) without copying. Each part has an 8-byte header. */
export function demultiplexer(deliver: (stream: number, bytes: Buffer) => void): (chunk: Buffer) => void {
  const header = Buffer.alloc(8);
  let filled = 0;
  let left = 0;
  return (chunk) => {
    let at = 0;
    while (at < chunk.length) {
      if (left > 0) {
        const part = chunk.subarray(at, at + left);
        at += part.length;
        left -= part.length;
        deliver(header.readUInt8(0), part);
        continue;
      }
      const copied = chunk.copy(header, filled, at, at + 8 - filled);
      at += copied;
      filled = (filled + copied) % 8;
      if (filled === 0) left = header.readUInt32BE(4);
    }
  };
}
