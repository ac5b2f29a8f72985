import { loadSettings } from '../../src/policy/settings.ts';
import { Builder } from '../../src/setup/builder.ts';
import { engine } from './engine.ts';

const TAG = 'pymcp-test-bare:latest';
const DOCKERFILE = `ARG BASE
FROM \${BASE}
COPY images/host/ /host/
RUN sed -i s/trixie/forky/g $(find /host/sources.list /etc/apt/sources.list.d -type f 2>/dev/null) \\
 && . /host/settings.sh && apt_install python3 python3-pip && rm -rf /host
`;

/** Debian's testing release, for a newer CPython with pip and nothing else. It is built once. */
export async function bareImage(): Promise<string> {
  const builder = new Builder((await engine()).docker, await loadSettings(process.env), async () => {});
  if (!(await builder.inspect(TAG))) {
    const base = await builder.debianBase();
    await builder.build({ tag: TAG, dockerfile: 'images/host/Dockerfile', base, labels: {}, files: { Dockerfile: DOCKERFILE } });
  }
  return TAG;
}
