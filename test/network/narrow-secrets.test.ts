// @module-tag kubernetes
import { createHash, randomBytes } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { carelessApi } from '../support/api.ts';
import { serve } from '../support/installation.ts';
import { certificate } from '../support/servers.ts';

const TEXT = randomBytes(50_000).toString('hex');
const PACKED = gzipSync(TEXT);
const OTHER = 'ghp_anotherAccountsToken0123';
/** The requests that arrived whole. */
const taken: string[] = [];
let agent: Agent;

beforeAll(async () => {
  const tls = certificate();
  const answer = async (request: IncomingMessage, response: ServerResponse) => {
    const { method, url = '', headers } = request;
    if (!(await buffer(request).catch(() => undefined))) return;
    taken.push(`${method} ${url}`);
    const md5 = createHash('md5').update(PACKED).digest('base64');
    const packed = { 'content-encoding': 'gzip', 'content-md5': md5, 'accept-ranges': 'bytes', etag: '"1"' };
    if (url.endsWith('/cut')) response.writeHead(200, packed).end(PACKED.subarray(0, 20_000));
    else if (url.endsWith('/packed') && headers.range)
      response
        .writeHead(206, { ...packed, 'content-range': `bytes 0-99/${PACKED.length}` })
        .end(PACKED.subarray(0, 100));
    else if (url.endsWith('/packed'))
      response.writeHead(200, { ...packed, 'content-length': PACKED.length }).end(PACKED);
    else response.writeHead(headers.range ? 206 : 200, { 'set-cookie': 'balancer=7; Path=/' }).end('hello');
  };
  const start = () => carelessApi(tls, (request, response) => void answer(request, response));
  const [closed, open, parts] = [await start(), await start(), await start()];
  agent = await serve(
    { REAL: 'real-key-0123456789', PYMCP_CA_FILE: tls.caFile },
    {
      network: { allow_hosts: [open.host] },
      secrets: {
        KEY: { from_env: 'REAL', hosts: [closed.host, open.host], methods: ['GET', 'POST'], paths: ['/acme/*'] },
        PARTS: { from_env: 'REAL', hosts: [parts.host], ranges: true },
      },
    },
  );
  const globals = { closed: closed.url, open_: open.url, parts: parts.url, other: OTHER };
  await agent.value("import os, requests as r; p = os.environ['KEY']; key = {'Authorization': 'Bearer ' + p}", {
    globals,
  });
});

test.each([
  ["r.put(closed + '/acme/x', headers={'Authorization': 'token ' + other})", 'PUT'],
  ["r.post(closed + '/gists', data='x')", 'only for: /acme/*'],
  ["r.post(closed + '/acme/x', headers={'Authorization': 'token ' + other})", 'another in the header Authorization'],
  ["r.get(closed + '/acme/x', headers={**key, 'PRIVATE-TOKEN': other})", 'another in the header PRIVATE-TOKEN'],
  ["r.get(closed + '/acme/x', headers={'Authorization': f'token {other} {p}'})", 'another in the header'],
  ["r.get(closed + '/acme/x', auth=(other, p))", 'another in the header'],
  ["r.get(closed + '/acme/x', cookies={'user_session': other})", 'a cookie that the host has not set'],
  ["r.get(closed + '/acme/x', params={'access_token': other})", 'the parameter access_token'],
  ["r.post(closed + '/acme/x', data={'user': 'bob', 'password': 'hunter22'})", 'the parameter password'],
  ["r.post(closed + '/acme/x', data={'token': other})", 'the parameter token'],
  ["r.post(closed + '/acme/x', json={'api_key': other})", 'the parameter api_key'],
  ["r.get(closed + '/acme/x', headers={**key, 'Range': 'bytes=0-9'})", '`ranges: true`'],
  ["r.get(closed + '/acme/x', headers={'Range': 'bytes=0-9'})", '`ranges: true`'],
  ["r.get(open_ + '/acme/x', headers={**key, 'Connection': 'Upgrade', 'Upgrade': 'websocket'})", '`websockets: true`'],
  ["r.post(open_ + '/acme/x', headers=key, data={'a': 1, '_method': 'DELETE'})", 'overrides'],
  ["r.post(open_ + '/acme/x', headers=key, data=b'%5Fmethod=DELETE')", 'overrides'],
  ["r.post(open_ + '/acme/x', headers=key, data={'a': 'x' * 300_000, '_method': 'DELETE'})", 'overrides'],
  ["r.post(open_ + '/acme/x', headers=key, files={'_method': (None, 'DELETE')})", 'overrides'],
  ["r.post(open_ + '/acme/x', headers=key, json={'_method': 'DELETE'})", 'overrides'],
])('%s is refused with a notice', async (code, why) => {
  taken.length = 0;
  const result = await agent.python(`${code}.status_code`);
  expect([result.result_json, result.notices, taken], result.text).toEqual([403, [expect.stringContaining(why)], []]);
});

test('what fits passes, with the cookies that the host set, and an allowed host takes anything', async () => {
  const result = await agent.python(`web = r.Session()
[each.status_code for each in (web.get(closed + '/acme/x'), web.get(closed + '/acme/x?key=SHOP&page_token=' + other, auth=('me@example.com', p)),
  r.post(closed + '/acme/x', headers={**key, 'Idempotency-Key': other}, json={'text': '"_method": "DELETE"', 'tool': {'token': other}}),
  r.post(closed + '/acme/x', headers=key, data={'text': '&_method=DELETE'}),
  r.post(closed + '/acme/x', headers=key, files={'page': '<input name="_method" value="DELETE">'}),
  r.put(open_ + '/gists', headers={'Authorization': other}), r.get(parts, headers={'Range': 'bytes=0-4'}))]`);
  expect([result.result_json, result.notices]).toEqual([[200, 200, 200, 200, 200, 200, 206], undefined]);
});

test('a placeholder in a query is not replaced, and a notice says why', async () => {
  const { notices } = await agent.python("r.get(closed + '/acme/x', params={'api_key': p})");
  expect([notices, taken.at(-1)]).toEqual([
    [expect.stringContaining('has it in its query')],
    expect.stringContaining('placeholder'),
  ]);
});

test('a client gets the right bytes, with headers that agree, or an error', async () => {
  expect(await agent.python("r.get(parts + '/cut')")).toMatchObject({
    status: 'raised',
    notices: [expect.stringContaining('cut short')],
  });
  const seen = await agent.value(`import hashlib
whole, head = r.get(parts + '/packed'), r.head(parts + '/packed')
[hashlib.md5(whole.content).hexdigest(), [[each.headers.get(name) for name in ('content-md5', 'content-length', 'accept-ranges', 'etag')] for each in (whole, head)],
 r.get(parts + '/packed', headers={'Range': 'bytes=0-99'}).status_code]`);
  expect(seen).toEqual([createHash('md5').update(TEXT).digest('hex'), Array(2).fill([null, null, null, 'W/"1"']), 502]);
});
