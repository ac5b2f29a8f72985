// @module-tag slow
import { dirname } from 'node:path';
import { StdioClientTransport } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { Agent } from '../support/agent.ts';
import { Installation, NO_POOL, PYMCP } from '../support/installation.ts';
import { certificate } from '../support/servers.ts';
import { fromConda } from '../support/tools.ts';

test('PostgreSQL with its own TLS, and Redis, are reached by name and by address', async () => {
  const bin = await fromConda('databases', ['postgresql', 'redis-server']);
  const tls = certificate('db.corp.example');
  const installation = new Installation({
    ...NO_POOL,
    PYMCP_CA_FILE: tls.caFile,
    PYMCP_ALLOW_HOSTS:
      'db.corp.example:5432@198.51.100.0/24, *.cache.corp.example:6379@198.51.100.0/24, 198.51.100.7:5432, 127.0.0.1:6379',
  });
  // The company's network has no package index.
  const outside = await installation.serve();
  await outside
    .in('work')
    .must('install_packages', { packages: ['psycopg[binary]', 'psycopg2-binary', 'redis'], confirm: true });
  await outside.client.close();
  const namespaces = ['--net', '--mount', '--pid', '--fork', '--kill-child', '--mount-proc'];
  const args = [
    ...namespaces,
    'bash',
    packagePath('test/support/company.sh'),
    bin,
    dirname(tls.file),
    process.execPath,
    PYMCP,
    'serve',
  ];
  const agent = (
    await Agent.over(new StdioClientTransport({ command: 'unshare', args, env: installation.env, stderr: 'ignore' }), {
      era: 'older',
    })
  ).in('work');
  const result = await agent.python(`
import os, psycopg, psycopg2, redis
db = psycopg.connect(host='db.corp.example', user='ann', dbname='postgres', sslmode='verify-full', sslrootcert=os.environ['SSL_CERT_FILE'])
older = psycopg2.connect(host='198.51.100.7', user='ann', dbname='postgres').cursor()
older.execute('select count(*) from generate_series(1, 5)')
redis.Redis('a.cache.corp.example').set('k', 'v')
[len(db.execute('select * from generate_series(1, 100000)').fetchall()), older.fetchone(), redis.Redis().get('k').decode()]`);
  expect(result.result_json, result.text).toEqual([100_000, [5], 'v']);
  expect(result.reached.hosts).toEqual([
    'db.corp.example:5432',
    '198.51.100.7:5432',
    'a.cache.corp.example:6379',
    '127.0.0.1:6379',
  ]);
  expect(await agent.python("db.execute('select 1').fetchone()")).toMatchObject({
    result: '(1,)',
    reached: { hosts: ['db.corp.example:5432'] },
  });
  for (const driver of ['psycopg', 'psycopg2'])
    expect((await agent.python(`${driver}.connect(host='db.corp.example', port=5433)`)).notices).toEqual([
      expect.stringContaining('as `db.corp.example:5433`'),
    ]);
});
