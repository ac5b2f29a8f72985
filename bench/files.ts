import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { createWriteStream } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { packagePath } from '../src/base/package.ts';
import { tuneForTransfers } from '../src/cli/tune.ts';
import { packArchive } from '../src/fs-guard/repack.ts';
import { atEnd, folderWith } from '../test/support/cleanup.ts';
import { engine } from '../test/support/engine.ts';
import { bearer, HttpServer, tokenOf, tokensOf } from '../test/support/http.ts';
import { benchInstallation, DEFAULT_POOL } from './installation.ts';
import { pythonWith, run } from '../test/support/programs.ts';
import { createBare, dockerExec, idleBare, startAttached } from './bare.ts';
import { pymcp } from './client.ts';
import { check, interleave, type Row, row, timed } from './measure.ts';
import { peakMegabytes } from './starts.ts';

const MB = 1 << 20;
const SIZE = 256;
const noise = randomBytes(SIZE * MB);
const chunks = (megabytes: number) =>
  Readable.from(Array.from({ length: megabytes }, (_, at) => noise.subarray((at % SIZE) * MB, ((at % SIZE) + 1) * MB)));

export async function small(): Promise<Row[]> {
  const [ours, bare] = [await pymcp(), await idleBare({ Mounts: [{ Type: 'volume', Source: '', Target: '/data' }] })];
  let count = 0;
  const archive = () =>
    packArchive([{ header: { name: `${++count}`, type: 'file', size: 5 }, content: [Buffer.from('hello')] }]);
  const seen = await interleave(15, {
    put: () => timed(() => bare.putArchive(archive(), { path: '/data' })),
    get: () => timed(async () => text(await bare.getArchive({ path: '/data/1' }))),
    write: [() => timed(() => ours.call('write_file', { path: `${++count}`, content: `hello ${count}` })), 30],
    read: [() => timed(() => ours.call('read_file', { path: `${count}` })), 30],
  });
  return [
    row('A small `read_file`', seen.read, '`getArchive`', seen.get, { faster: 20 }),
    row('A small `write_file`', seen.write, '`putArchive`', seen.put, { faster: 20 }),
  ];
}

const END = 'The transfer is over.';
const RAW = `
import os
room = memoryview(bytearray(1 << 18))
while order := os.read(0, 1):
    file = os.open('/data/big', os.O_RDWR | os.O_CREAT)
    source, target = (0, file) if order == b'i' else (file, 1)
    left = ${SIZE * MB}
    while left:
        part = room[:os.readv(source, [room[:left]])]
        left -= len(part)
        while part: part = part[os.write(target, part):]
    os.close(file)
    if order == b'o': os.remove('/data/big')
    os.write(1, b'${END}')`;

export async function large(): Promise<Row[]> {
  // This process reads for both sides, and would spend more on collecting the buffers than the engine on moving them.
  tuneForTransfers();
  const server = await HttpServer.start(benchInstallation({ PYMCP_TOKENS: tokensOf('ann') }));
  const raw = await startAttached(await createBare(RAW, { Mounts: [{ Type: 'volume', Source: '', Target: '/data' }] }));
  const relayed = await createBare(RAW, { Mounts: [{ Type: 'volume', Source: '', Target: '/data' }] });
  await relayed.start();
  const env = { ...process.env, DOCKER_HOST: (await engine()).address };
  const relay = spawn(process.execPath, [packagePath('bench/peers/relay.js'), relayed.id], { env });
  atEnd(() => relay.stdin.end());
  const relayOrigin = `http://127.0.0.1:${Number.parseInt(String(await once(relay.stdout, 'data')), 10)}`;
  const rate = async (work: () => Promise<unknown>) => (await sleep(2000), (SIZE * 1000) / (await timed(work)));
  const done = () =>
    new Promise<void>((resolve) => {
      const listen = (chunk: Buffer) =>
        chunk.subarray(-END.length).includes(END) && (raw.off('data', listen), resolve());
      raw.on('data', listen);
    });
  const transfer = async (method: 'PUT' | 'GET', origin = server.origin) => {
    const headers = { ...bearer(tokenOf('ann')), 'content-length': method === 'PUT' ? SIZE * MB : 0 };
    const asking = request(`${origin}/api/sessions/s/files/big`, { method, headers });
    chunks(method === 'PUT' ? SIZE : 0).pipe(asking);
    const [response] = await once(asking, 'response');
    check(response.statusCode === 200, response.statusCode);
    await once(response.resume(), 'end');
  };
  const seen = await interleave(7, {
    relay: async () => (await dockerExec(relayed, 'rm', '-f', '/data/big'), rate(() => transfer('PUT', relayOrigin))),
    in: async () => (
      await server.fetch('ann', '/api/sessions/s', { method: 'DELETE' }),
      await server.fetch('ann', '/api/sessions/s/files/a', { method: 'PUT', body: 'a' }),
      rate(() => transfer('PUT'))
    ),
    rawOut: async () => {
      raw.write('i');
      chunks(SIZE).pipe(raw, { end: false });
      await done();
      return rate(() => (raw.write('o'), done()));
    },
    out: () => rate(() => transfer('GET')),
  });
  return [
    row(
      'A 256 MB file in, over HTTP',
      seen.in,
      'A bare relay from HTTP to a container that writes it',
      seen.relay,
      { share: 0.9 },
      'MB/s',
    ),
    row(
      'A 256 MB file out, over HTTP',
      seen.out,
      'A bare container that reads it, over attach',
      seen.rawOut,
      { share: 0.7 },
      'MB/s',
    ),
  ];
}

export async function copy(): Promise<Row[]> {
  const installation = benchInstallation();
  const file = join(installation.folder, 'big');
  await pipeline(chunks(1024), createWriteStream(file));
  let peak = 0;
  for (const args of [
    [file, 's:'],
    ['s:big', file],
  ]) {
    const child = installation.spawn(['cp', ...args]);
    for (; child.exitCode === null; await sleep(20)) peak = Math.max(peak, peakMegabytes(child.pid ?? 0));
    check(child.exitCode === 0, args);
  }
  return [row('Peak memory of a 1 GB `pymcp cp`, both ways', [peak], 'A fixed bound', [200], { times: 1 }, 'MB')];
}

export async function install(): Promise<Row[]> {
  const wheels = folderWith();
  await run(join(await pythonWith('pip', ['pip']), 'pip'), [
    'download',
    '-q',
    '--only-binary=:all:',
    '--python-version=3.13',
    '-d',
    wheels,
    'requests',
  ]);
  const [ours, bare] = [await pymcp(DEFAULT_POOL), await idleBare({ Binds: [`${wheels}:/wheels:ro`] })];
  let count = 0;
  const seen = await interleave(5, {
    pip: async () => (
      await sleep(5000),
      timed(() =>
        dockerExec(
          bare,
          'pip',
          'install',
          '-q',
          '--root-user-action=ignore',
          '--no-index',
          '-f',
          '/wheels',
          '--target',
          `/opt/${++count}`,
          'requests',
        ),
      )
    ),
    ours: async () => {
      return timed(async () =>
        check(
          (await ours.call('install_packages', { packages: ['requests'], session: 'new' })).installed.length > 1,
          'install',
        ),
      );
    },
  });
  return [
    row(
      'A cached install of requests, in a new session from the pool',
      seen.ours,
      '`pip install` from local wheels',
      seen.pip,
      {
        faster: 3,
      },
    ),
  ];
}
