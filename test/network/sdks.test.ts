// @module-tag slow
import { expect, test } from 'vitest';
import { carelessApi } from '../support/api.ts';
import { serve } from '../support/installation.ts';
import { certificate } from '../support/servers.ts';

test('stripe and httplib2, which bring their own CA bundles, work in every Python of the sandbox', async () => {
  const tls = certificate();
  const api = await carelessApi(tls, (_, response) => void response.end('{"object":"customer","id":"cus_1"}'));
  const agent = await serve(
    { PYMCP_CA_FILE: tls.caFile, A: 'stripe-key-0123' },
    { secrets: { KEY: { from_env: 'A', hosts: [api.host] } } },
  );
  await agent.must('install_packages', { packages: ['stripe', 'httplib2'], confirm: true });
  const code = `import os, stripe, httplib2
stripe.api_key, stripe.api_base = os.environ['KEY'], '${api.url}'
print(stripe.Customer.create(name='Ann').id, httplib2.Http().request('${api.url}', headers={'authorization': os.environ['KEY']})[0].status)`;
  await agent.write('pay.py', code);
  for (const [each, more] of [
    [code],
    [code, { mode: 'subprocess' }],
    ["import os; os.system('python pay.py')", { confirm: true }],
  ] as const) {
    const result = await agent.python(each, more);
    expect(result.stdout, result.text).toBe('cus_1 200\n');
  }
  expect(new Set(api.seen.map(({ authorization }) => authorization))).toEqual(
    new Set(['Bearer stripe-key-0123', 'stripe-key-0123']),
  );
});

test('aiohttp, with a WebSocket, and the OpenAI and Anthropic SDKs work unchanged', async () => {
  const tls = certificate();
  const api = await carelessApi(tls, ({ url }, response) => {
    if (url === '/chat/completions')
      response
        .writeHead(200, { 'content-type': 'text/event-stream' })
        .end('data: {"choices":[{"delta":{"content":"streamed"}}]}\n\ndata: [DONE]\n\n');
    else
      response
        .writeHead(200, { 'content-type': 'application/json' })
        .end('{"content":[{"type":"text","text":"said"}]}');
  });
  const agent = await serve(
    { PYMCP_CA_FILE: tls.caFile, A: 'openai-key-0123', B: 'anthropic-key-0123' },
    {
      secrets: {
        OPENAI_API_KEY: { from_env: 'A', hosts: [api.host], websockets: true },
        ANTHROPIC_API_KEY: { from_env: 'B', hosts: [api.host], header: ['x-api-key', 'authorization'] },
      },
    },
  );
  await agent.must('install_packages', { packages: ['aiohttp', 'openai', 'anthropic'], confirm: true });
  const seen = await agent.value(`
import aiohttp, anthropic, openai, os
ask = dict(model='m', messages=[])
async with aiohttp.ClientSession(headers={'authorization': os.environ['OPENAI_API_KEY']}) as web:
    status = (await web.get('${api.url}')).status
    socket = await web.ws_connect('${api.url}', compress=15)
    await socket.send_str('hello')
    echoed = await socket.receive_str()
[status, echoed, [each.choices[0].delta.content for each in openai.OpenAI(base_url='${api.url}').chat.completions.create(**ask, stream=True)],
 anthropic.Anthropic(base_url='${api.url}').messages.create(**ask, max_tokens=1).content[0].text]`);
  expect(seen).toEqual([200, '*'.repeat(15), ['streamed'], 'said']);
  expect(api.seen.map(({ headers }) => headers.authorization ?? headers['x-api-key'])).toEqual([
    'openai-key-0123',
    'Bearer openai-key-0123',
    expect.stringMatching(/^(Bearer )?anthropic-key-0123$/),
  ]);
});
