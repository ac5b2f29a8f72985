// Runs CPython's own regression tests under runsc, with and without our seccomp profile, and fails on any difference.
// `npm run compatibility -- test_os` runs only that module.
import { once } from 'node:events';
import { Parser } from 'htmlparser2';
import { packageJson } from '../src/base/package.ts';
import { removeContainer } from '../src/docker/container.ts';
import { demultiplexer } from '../src/docker/demux.ts';
import { loadSettings } from '../src/policy/settings.ts';
import { Builder } from '../src/setup/builder.ts';
import { engine } from '../test/support/engine.ts';
import { IMAGE, startAttached } from './bare.ts';

const MODULES =
  'threading subprocess multiprocessing_fork asyncio socket os posix shutil sqlite3 mmap signal select fcntl resource time'.split(
    ' ',
  );
// With or without the profile, the tests that are left out crash or hang their whole module under gVisor.
const RUN =
  'python3 -m test -j2 -i "*UDPLITE*" -i testSourceAddress --timeout 400 --junit-xml report.xml "$0" >/dev/null 2>&1; cat report.xml';
const TAG = 'pymcp-test:regression';

const { docker, runtime } = await engine();
const builder = new Builder(docker, await loadSettings(process.env), async () => {});
if (!(await builder.inspect(TAG))) {
  const Dockerfile =
    'ARG BASE\nFROM ${BASE}\nCOPY images/host/ /host/\nRUN . /host/settings.sh && apt_install libpython3.13-testsuite && rm -rf /host';
  await builder.build({
    tag: TAG,
    dockerfile: 'images/host/Dockerfile',
    base: IMAGE,
    labels: {},
    files: { Dockerfile },
  });
}

/** Each test's outcome, by name. */
async function outcomes(module: string, profile: string): Promise<Map<string, string>> {
  const container = await docker.createContainer({
    Image: TAG,
    User: '1000:1000',
    WorkingDir: '/tmp',
    Cmd: ['sh', '-c', RUN, module],
    HostConfig: {
      Runtime: runtime,
      NetworkMode: 'none',
      Init: false,
      CapDrop: ['ALL'],
      SecurityOpt: [`seccomp=${profile}`],
      Tmpfs: { '/tmp': 'exec' },
    },
  });
  const found = new Map<string, string>();
  let test = '';
  const parser = new Parser(
    {
      onopentag(tag, { name = '', type = '', message = '' }) {
        if (tag === 'testcase') found.set((test = name), 'passed');
        if (tag === 'skipped') found.set(test, 'skipped');
        if (tag === 'failure' || tag === 'error') found.set(test, `failed ${type} ${message.trim().slice(0, 100)}`);
      },
    },
    { xmlMode: true },
  );
  await once(
    (await startAttached(container)).on(
      'data',
      demultiplexer((_, bytes) => parser.write(bytes.toString())),
    ),
    'end',
  );
  await removeContainer(container);
  return found;
}

const kindOf = (outcome = 'absent') => outcome.split(' ')[0];
const profile = JSON.stringify(packageJson('policies/seccomp.json'));
for (const module of process.argv.length > 2 ? process.argv.slice(2) : MODULES.map((name) => `test_${name}`)) {
  const [free, confined] = await Promise.all([outcomes(module, 'unconfined'), outcomes(module, profile)]);
  const differing = [...new Set([...free.keys(), ...confined.keys()])].filter(
    (name) => kindOf(free.get(name)) !== kindOf(confined.get(name)),
  );
  const passed = (all: Map<string, string>) => [...all.values()].filter((outcome) => outcome === 'passed').length;
  console.log(`${module}: ${free.size} tests; ${passed(free)} pass without the profile, ${passed(confined)} with it`);
  for (const name of differing) console.log(`  ${name}: ${free.get(name)} without, ${confined.get(name)} with`);
  if (free.size === 0 || differing.length > 0) process.exitCode = 1;
}
