// Runs in the machine: a registry on loopback whose one image has the layer that is named.
import { hash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';

const blobs = new Map();
function blob(type, content) {
  const digest = `sha256:${hash('sha256', content)}`;
  blobs.set(digest, content);
  return { mediaType: `application/vnd.oci.image.${type}`, digest, size: content.length };
}

const layer = blob('layer.v1.tar', readFileSync(process.argv[2]));
const image = { architecture: 'amd64', os: 'linux', rootfs: { type: 'layers', diff_ids: [layer.digest] } };
const config = blob('config.v1+json', JSON.stringify({ ...image, config: { Env: ['PATH=/usr/bin:/bin'] } }));
const mediaType = 'application/vnd.oci.image.manifest.v1+json';
const manifest = JSON.stringify({ schemaVersion: 2, mediaType, config, layers: [layer] });

createServer(({ url }, response) => {
  if (url.includes('/manifests/')) response.setHeader('content-type', mediaType).end(manifest);
  else response.end(blobs.get(url.split('/').at(-1)) ?? '{}');
}).listen(5000, '127.0.0.1');
