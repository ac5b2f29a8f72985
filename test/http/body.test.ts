import { once } from 'node:events';
import { request } from 'node:http';
import type { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { bodyOf } from '../../src/server/http/bodies.ts';
import type { RequestContext } from '../../src/server/http/context.ts';
import { deferred, ignore } from '../../src/base/waiting.ts';
import { listen } from '../support/servers.ts';

test('a body fails if its client goes after the last byte, while the reader is behind', {
  timeout: 30_000,
}, async () => {
  const closed = deferred<Readable>();
  const { url } = await listen((incoming) => {
    const body = bodyOf({ request: incoming, core: { settings: { http: { slow_secs: 20 } } } } as RequestContext);
    body.on('error', ignore);
    incoming.once('close', () => closed.resolve(body));
  });
  // The first megabyte is read ahead, and the rest waits in the request.
  const upload = request(url, { method: 'PUT' }).on('error', ignore);
  upload.write(Buffer.alloc(1 << 20));
  await once(upload.end('rest'), 'finish');
  upload.destroy();
  await expect(buffer(await closed.promise)).rejects.toThrow('broke off');
});
