import { randomBytes } from 'node:crypto';
import { PassThrough } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setImmediate } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { demultiplexer } from '../../src/docker/demux.ts';
import { Channel } from '../../src/sandbox/channel.ts';
import {
  encodeFrame,
  encodeMessage,
  type Frame,
  FrameDecoder,
  Kind,
  MAX_PAYLOAD_BYTES,
  uint32,
  Violation,
} from '../../src/sandbox/frames.ts';
import { windowOf } from '../../src/sandbox/stream.ts';
import { OutputLog } from '../../src/core/jobs/output-log.ts';

const bytes = fc.uint8Array({ maxLength: 60 }).map((array) => Buffer.from(array));
const frame = fc.record({
  kind: fc.integer({ min: 1, max: 8 }),
  id: fc.oneof(fc.nat(4), fc.nat(2 ** 32 - 1)),
  payload: bytes,
});
const cuts = fc.array(fc.nat(400));

function pieces(whole: Buffer, at: number[]): Buffer[] {
  const edges = [0, ...at.sort((a, b) => a - b), Infinity];
  return edges.slice(1).map((end, index) => whole.subarray(edges[index], end));
}

function onlyViolations(action: () => void): void {
  try {
    action();
  } catch (error) {
    if (!(error instanceof Violation)) throw error;
  }
}

test('frames come out as they went in, wherever the stream is cut', () => {
  fc.assert(
    fc.property(fc.array(frame), cuts, (frames, at) => {
      const decoder = new FrameDecoder();
      const stream = Buffer.concat(frames.map(({ kind, id, payload }) => encodeFrame(kind, id, payload)));
      expect(pieces(stream, at).flatMap((piece) => decoder.push(piece))).toEqual(frames);
    }),
  );
});

test("so do the parts of Docker's attach stream", () => {
  fc.assert(
    fc.property(fc.array(fc.tuple(fc.constantFrom(1, 2), bytes)), cuts, (parts, at) => {
      const heard: [number, number][] = [];
      const push = demultiplexer((stream, part) => part.forEach((byte) => heard.push([stream, byte])));
      pieces(
        Buffer.concat(parts.flatMap(([stream, part]) => [Buffer.from([stream, 0, 0, 0]), uint32(part.length), part])),
        at,
      ).forEach(push);
      expect(heard).toEqual(parts.flatMap(([stream, part]) => [...part].map((byte) => [stream, byte])));
    }),
  );
});

test('whatever a guest sends is either taken or a violation, never a crash', () => {
  const reply = fc.jsonValue().map((value) => encodeFrame(Kind.Reply, 1, ...encodeMessage(value)));
  const open = fc.nat(6).map((id) => encodeFrame(Kind.Open, id, Buffer.from('proxy')));
  const sent = fc.oneof(
    bytes,
    reply,
    open,
    frame.map(({ kind, id, payload }) => encodeFrame(kind, id, payload)),
  );
  fc.assert(
    fc.property(fc.array(sent), (chunks) => {
      const [channel, log] = [new Channel(() => {}), new OutputLog()];
      channel.request({}, undefined, (_, offset, data) => log.add(offset, data));
      channel.openStream();
      expect(() => onlyViolations(() => chunks.forEach((chunk) => channel.receive(chunk)))).not.toThrow();
    }),
    { numRuns: Number(process.env.RUNS ?? 3000) },
  );
});

test('a frame that is too long is refused at its header', () => {
  expect(() =>
    new FrameDecoder().push(Buffer.concat([uint32(MAX_PAYLOAD_BYTES + 1), Buffer.from([Kind.Data]), uint32(1)])),
  ).toThrow('too long');
});

test('a guest can neither answer what was not asked nor send past its window', () => {
  const channel = new Channel(() => {});
  expect(() => channel.receive(encodeFrame(Kind.Reply, 7, ...encodeMessage({})))).toThrow('not open');
  channel.onConnection = () => {};
  channel.receive(encodeFrame(Kind.Open, 2, Buffer.from('proxy')));
  for (const [id, window] of [
    [channel.openStream().id, 4 << 20],
    [2, 2 << 20],
  ]) {
    expect(() => channel.receive(encodeFrame(Kind.Data, id, Buffer.alloc(window + 1)))).toThrow('window');
  }
});

const WINDOW = windowOf(1);
const noise = randomBytes(3 * WINDOW);

/** A stream, and a reader that takes its frames one by one and gives credit as the guest does. */
function streamWithReader() {
  const [decoder, frames] = [new FrameDecoder(), [] as Frame[]];
  const channel = new Channel((parts) => frames.push(...decoder.push(Buffer.concat(parts))));
  const stream = channel.openStream();
  const sent = () => Buffer.concat(frames.map(({ payload }) => payload));
  let [read, owed, credited] = [0, 0, 0];
  const readAll = async () => {
    for (await setImmediate(); read < frames.length; await setImmediate()) {
      expect(frames.reduce((sum, { payload }) => sum + payload.length, 0)).toBeLessThanOrEqual(credited + WINDOW);
      owed += frames[read++].payload.length;
      if (owed < WINDOW / 4) continue;
      channel.receive(encodeFrame(Kind.Credit, stream.id, uint32(owed)));
      [credited, owed] = [credited + owed, 0];
    }
  };
  return { stream, frames, sent, readAll };
}

test('what is written to a stream arrives whole and in order, within the credit, and never in an empty frame', async () => {
  const writes = fc.array(fc.tuple(fc.oneof(fc.nat(2), fc.nat(WINDOW / 2)), fc.boolean()), { maxLength: 6 });
  const holds = fc.asyncProperty(writes, async (steps) => {
    const { stream, frames, sent, readAll } = streamWithReader();
    let written = 0;
    for (const [length, awaitsAnswer] of steps) {
      stream.write(noise.subarray(written, (written += length)));
      if (!awaitsAnswer) continue;
      await readAll();
      expect(sent().length).toBe(written);
    }
    stream.end();
    await readAll();
    expect(frames.filter(({ payload }) => payload.length === 0)).toEqual([frames.at(-1)]);
    expect(frames.at(-1).kind).toBe(Kind.End);
    expect(sent().equals(noise.subarray(0, written))).toBe(true);
  });
  await fc.assert(holds, { numRuns: Number(process.env.RUNS ?? 40), examples: [[Array(6).fill([WINDOW / 2, false])]] });
});

test('small writes to a reader that is behind go in full frames, and the writer is held up', async () => {
  const { stream, frames, readAll } = streamWithReader();
  stream.write(noise.subarray(0, WINDOW));
  for (let at = WINDOW; at < noise.length; at += 4096) stream.write(noise.subarray(at, at + 4096));
  await setImmediate();
  expect(stream.writableLength).toBeGreaterThanOrEqual(WINDOW);
  await readAll();
  expect(frames.map(({ payload }) => payload.length)).toEqual(Array(12).fill(WINDOW / 4));
});

test('a reader that has caught up has left the guest credit, however it paused', async () => {
  const step = fc.oneof(fc.constant('read' as const), fc.nat(200), fc.nat(WINDOW));
  const holds = fc.asyncProperty(fc.array(step, { maxLength: 12 }), async (steps) => {
    let [credit, unread] = [WINDOW, 0];
    const channel = new Channel((parts) => (credit += Buffer.concat(parts).readUInt32BE(9)));
    const stream = channel.openStream();
    const read = () => (unread -= stream.read()?.length ?? 0);
    for (const each of steps) {
      const size = each === 'read' ? 0 : Math.min(each, credit);
      [credit, unread] = [credit - size, unread + size];
      if (size > 0) channel.receive(encodeFrame(Kind.Data, stream.id, noise.subarray(0, size)));
      else read();
      expect(unread).toBeLessThanOrEqual(2 * WINDOW);
    }
    read();
    read();
    expect(credit).toBeGreaterThan(0);
  });
  await fc.assert(holds, { examples: [[[WINDOW / 4 - 10, 'read', 100, WINDOW]]] });
});

test('an answer that has arrived whole can be read after the sandbox is lost, and a part of one fails', async () => {
  const channel = new Channel(() => {});
  const [whole, part] = [channel.openStream(), channel.openStream()];
  for (const { id } of [whole, part]) channel.receive(encodeFrame(Kind.Data, id, Buffer.from('sent')));
  channel.receive(encodeFrame(Kind.End, whole.id));
  channel.close(new Error('lost'));
  await expect(text(part)).rejects.toThrow('lost');
  expect(await text(whole.pipe(new PassThrough()))).toBe('sent');
});

test('the host holds a bounded part of any amount of output', () => {
  const [log, line] = [new OutputLog(), Buffer.alloc(1 << 20, 'x')];
  const before = process.memoryUsage().arrayBuffers;
  for (let count = 0; count < 2000; count++) log.add(log.total, line);
  expect(process.memoryUsage().arrayBuffers - before).toBeLessThan(200 << 20);
  expect(log.read(0, 10, { final: true }).text).toBe(`xxxxx\n[… ${2000 * line.length - 10} bytes cut …]\nxxxxx`);
});
