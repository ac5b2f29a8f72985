import { readlinkSync } from 'node:fs';
import { beforeAll, expect, test } from 'vitest';
import { findEngine } from '../../src/docker/engine.ts';
import { containersOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';
import { PROPER_FLAGS, SecondEngine } from '../support/second-engine.ts';
import { saved } from '../support/variables.ts';

let engine: SecondEngine;
beforeAll(async () => {
  engine = await SecondEngine.start({
    runtimes: { proper: PROPER_FLAGS, lax: ['--oci-seccomp=false', '--network=none'] },
    images: ['pymcp-python:latest'],
  });
});

const on = (address: string, runtime: string) =>
  new Installation({ ...NO_POOL, PYMCP_DOCKER_HOST: address, PYMCP_RUNTIME: runtime });

test('an engine with only runc runs no code, and the message gives the hint', async () => {
  const plain = await SecondEngine.start({});
  const { error } = await (await on(plain.address, '').serve()).python('1');
  expect(error).toMatchObject({
    code: 'isolation_unproved',
    message: expect.stringContaining('no runtime "runsc"'),
    next_step: expect.stringContaining('pymcp setup'),
  });
});

test.each([
  ['runc', 'gVisor', 'PYMCP_RUNTIME'],
  ['lax', 'seccomp', '--oci-seccomp'],
])(
  'the runtime %s fails the isolation check, and no code runs',
  { tags: ['smoke', 'promise-1'] },
  async (runtime, cause, hint) => {
    const installation = on(engine.address, runtime);
    const result = await (await installation.serve()).python('print("ran")');
    expect(result).toMatchObject({
      stdout: '',
      error: {
        code: 'isolation_unproved',
        message: expect.stringContaining(cause),
        next_step: expect.stringContaining(hint),
      },
    });
    expect(await installation.pymcp(['doctor'])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/FAIL isolation/),
    });
    expect(await engine.docker.listContainers({ all: true })).toEqual([]);
  },
);

test('set-up takes an engine that passes as it is', async () => {
  const result = await on(engine.address, 'proper').pymcp(['setup']);
  expect(result).toMatchObject({
    code: 0,
    stderr: expect.stringContaining(`ready: gVisor (proper) on the engine at ${engine.address}`),
  });
});

test.each([
  ['an engine of set-up', () => new Installation(NO_POOL), true],
  ["the user's own", () => on(engine.address, 'proper'), false],
])('on %s, localhost answers, and a sandbox is not in the network of the host', async (_, installation, quick) => {
  const code = `
import socket
with socket.create_server(('localhost', 0)) as server: socket.create_connection(('localhost', server.getsockname()[1])).close()`;
  const own = installation();
  await (await own.serve()).value(code);
  const [container] = await containersOf(own.id, findEngine(own.env));
  const { State, Config } = await container!.inspect();
  expect('NetworkDisabled' in Config).toBe(quick);
  expect(readlinkSync(`/proc/${State.Pid}/ns/net`)).not.toBe(readlinkSync('/proc/self/ns/net'));
});

test('after the engine restarts, the next call works, and variables and files are there', async () => {
  const agent = await on(engine.address, 'proper').serve({ env: { PYMCP_POOL_SIZE: '1' } });
  await agent.value("x = 1; open('f', 'w').write('kept')");
  await saved(agent);
  await engine.stop();
  expect((await agent.python('1')).error).toMatchObject({ code: 'engine_unavailable', retryable: true });
  await engine.run();
  expect(await agent.python("['x' in globals(), open('f').read()]")).toMatchObject({
    result_json: [true, 'kept'],
    state_lost: true,
  });
  expect(await agent.in('other').value('2')).toBe(2);
});
