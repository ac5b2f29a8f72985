import { beforeAll, expect, test } from 'vitest';
import type { Agent } from '../support/agent.ts';
import { HttpServer, tokensOf } from '../support/http.ts';
import { Installation } from '../support/installation.ts';

const KEY = `sk-live-${'0123456789abcdef'.repeat(4)}-the-end`;
const installation = new Installation({
  PYMCP_PASS_ENV: 'KEY,PIN,PEM,ODD',
  PEM: 'sk-live-first-line-of-a-key\nsecond-line-of-it-the-end\n',
  ODD: 'sk-live-ä\\s\'w"-the-end',
  KEY,
  PIN: '48151623',
  PYMCP_TOKENS: tokensOf('ann'),
});
const PARTS = /sk-live-|-the-end|48151623/;
let server: HttpServer;
let agent: Agent;
beforeAll(async () => {
  server = await HttpServer.start(installation);
  agent = await server.connect('ann');
  await agent.value("import os, time; key = os.environ['KEY']");
});

test.each([
  "{'status': 'bad key ' + key}",
  "{key: [{'status': key}]}",
  "int(os.environ['PIN'])",
  "import pandas; pandas.DataFrame({'a': [key]})",
  "'x' * 1970 + key + 'y' * 9000 + key + 'z' * 1970",
  "raise ValueError('x' * 470 + key + 'y' * 9000)",
  "open(key, 'w').close()",
  "import json; odd = os.environ['ODD']; print([odd, odd.encode()], json.dumps(odd)); {}[odd]",
])('no part of the key is in the result of %s', async (code) => {
  const result = JSON.stringify(await agent.python(code));
  expect(result).toContain('[masked]');
  expect(result).not.toMatch(PARTS);
});

test('nor in variables, pages, resources or the errors of routes', async () => {
  await agent.value("open('f', 'w').write(key); os.symlink('/etc/' + key, 'link')");
  const seen = [
    await agent.must('inspect_session', { include: ['variables'] }),
    await agent.must('read_file', { path: 'f', max_bytes: 40 }),
    await agent.must('read_file', { path: 'f', offset: 40 }),
    await agent.python("open('pem', 'w').write(os.environ['PEM'])", { dry_run: true }),
    await agent.client.listResources(),
    await agent.client.readResource({ uri: `workspace://default/${KEY}/x` }).catch(String),
    await (await server.fetch('ann', `/api/sessions/default/files/${KEY}x`)).text(),
  ];
  for (const each of seen) expect(JSON.stringify(each)).toContain('masked');
  expect(JSON.stringify(seen)).not.toMatch(PARTS);
});

test('nor in progress, when it is printed a letter at a time', async () => {
  const messages: string[] = [];
  const code =
    "print('before', flush=True)\nfor letter in key + '!': print(letter, end='', flush=True); time.sleep(0.02)\ntime.sleep(1)";
  await agent.python(code, {}, { onprogress: ({ message = '' }) => messages.push(message) });
  expect(messages.join('')).toBe('before\n[masked]!');
});
