// @module-tag slow
import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import type { Fields } from '../support/agent.ts';
import { containersOf, inVolume, removeContainersOf, volumesOf } from '../support/engine.ts';
import { Installation, NO_POOL } from '../support/installation.ts';

test('nothing is written to a volume until its claim is, and a session whose claim never was goes on in it', async () => {
  const installation = new Installation({ PYMCP_POOL_SIZE: '1', PYMCP_MAX_SESSIONS: '1', PYMCP_PRELOAD: 'none' });
  const agent = (await installation.serve()).in('s');
  await agent.must('list_sessions');
  await expect.poll(() => containersOf(installation.id)).toHaveLength(1);
  const volume = (await volumesOf(installation.id))[0]?.Name ?? '';
  await inVolume(volume, 'mkdir claim.json.new');
  const refusal = { code: 'volume_damaged', message: expect.stringContaining('claim cannot be written') };
  expect((await agent.call('write_file', { path: 'f', content: 'early' })).error).toMatchObject(refusal);
  expect((await agent.python("open('f', 'w')")).error).toMatchObject(refusal);
  await removeContainersOf(installation.id);
  await inVolume(volume, 'test -z "$(ls -A workspace)"; rmdir claim.json.new');
  await agent.write('f', 'kept');
  await inVolume(volume, `grep -q kept workspace/f; grep -q '"name":"s"' claim.json`);
});

describe('the state folder is only an index', () => {
  const overwrite = (stateDir: string, change: (path: string) => string) => {
    for (const name of readdirSync(join(stateDir, 'sessions')))
      writeFileSync(join(stateDir, 'sessions', name), change(join(stateDir, 'sessions', name)));
  };

  test.each<[string, (stateDir: string, volume: string) => void]>([
    ['is lost', (stateDir) => rmSync(stateDir, { recursive: true })],
    ['is corrupt', (stateDir) => overwrite(stateDir, () => '{"format":1,"own')],
    [
      'says that a session has expired',
      (stateDir, volume) =>
        overwrite(stateDir, () =>
          JSON.stringify({
            format: 1,
            owner: 'local',
            name: 's',
            environment: 'default',
            volume,
            created: 0,
            last_used: 0,
          }),
        ),
    ],
    [
      'calls a workspace spare',
      (stateDir, volume) => (overwrite(stateDir, () => ''), writeFileSync(join(stateDir, 'spare', volume), '')),
    ],
  ])('no workspace is deleted if it %s', async (_, damage) => {
    const installation = new Installation(NO_POOL);
    const first = await installation.serve();
    await first.in('s').write('f', 'kept');
    await first.client.close();
    damage(installation.stateDir, (await volumesOf(installation.id))[0]?.Name ?? '');
    const second = await installation.serve();
    await expect
      .poll(async () =>
        (await second.must('list_sessions')).sessions.map(({ expires }: Fields) => Date.parse(expires) > Date.now()),
      )
      .toEqual([true]);
    expect(await second.in('s').read('f')).toBe('kept');
  });
});
