// scripts/engine.sh on machines of other kinds, each made of namespaces or a container.
import { expect, test } from 'vitest';
import { packagePath } from '../../src/base/package.ts';
import { folderWith } from '../support/cleanup.ts';
import { engine, inVolume } from '../support/engine.ts';
import { run } from '../support/programs.ts';
import { SecondEngine } from '../support/second-engine.ts';

const SCRIPT = packagePath('scripts/engine.sh');

test('with no systemd, installing, restarting and stopping the engine leave docker0 and the network as they were', {
  tags: ['smoke'],
}, async () => {
  const { info, runtime } = await engine();
  const script = `
cp -r "$(dirname "$1")" runtime
for folder in /run /etc/pymcp /usr/local/lib/pymcp /var/lib/pymcp-engine /var/log; do mount -t tmpfs tmpfs $folder; done
ip link add docker0 type bridge && ip address add 198.18.0.1/24 dev docker0
iptables -N DOCKER && iptables -A FORWARD -o docker0 -j DOCKER
describe() { ip -br link | cut -d' ' -f1; ip -4 address; ip -4 route show table all; iptables-save | sed '/^#/d'; echo ---; }
describe
trap 'bash "$0" stop' EXIT
bash "$0" install 0 runsc runtime/runsc && describe
bash "$0" stop && bash "$0" start && describe
bash "$0" stop && describe`;
  const args = ['--net', '--mount', 'bash', '-ec', script, SCRIPT, info.Runtimes?.[runtime]?.path ?? ''];
  const [before, ...after] = (await run('unshare', args, { cwd: folderWith() })).split('---\n').slice(0, -1);
  expect(before).toMatch(/docker0[^]*-j DOCKER/);
  expect(after).toEqual([before, before, before]);
});

test("uninstalling leaves nothing in the machine's own containerd", async () => {
  const { info, runtime } = await engine();
  const script = `
cp -r "$(dirname "$1")" runtime && cp -a /etc etc && rm -rf etc/pymcp etc/sudoers.d && mount --bind etc /etc
# Only this namespace's copies of the real engine's mounts.
cut -d' ' -f2 /proc/self/mounts | grep -E '^/run/pymcp/|^/var/lib/pymcp-engine$' | xargs -r umount -l
for folder in /run /usr/local/lib /var/lib /var/log; do mount -t tmpfs tmpfs $folder; done
containerd &>/dev/null &
trap "bash '$0' stop; kill $!" EXIT
until ctr version &>/dev/null; do sleep 0.1; done
bash "$0" install 0 runsc runtime/runsc
export DOCKER_HOST=unix:///run/pymcp/docker.sock
tar -C runtime -c runsc | docker import - program >/dev/null
docker run --runtime runsc --network none program /runsc --version >/dev/null
# As a power cut leaves it.
mkdir -p /var/lib/containerd/io.containerd.runtime.v2.task/pymcp/cut
traces() { find /etc /run /usr/local/lib /var/lib /var/log -name '*pymcp*' -prune; ctr namespaces list -q; }
traces && echo --- && bash "$0" uninstall && traces`;
  const args = ['--net', '--mount', 'bash', '-ec', script, SCRIPT, info.Runtimes?.[runtime]?.path ?? ''];
  const [installed, left] = (await run('unshare', args, { cwd: folderWith() })).split('---\n');
  expect(installed).toMatch(/containerd\/.*\/pymcp/);
  expect(left).toBe('');
});

test("a test's second engine keeps no link either", async () => {
  const before = await run('ip', ['-br', 'link']);
  const { docker } = await SecondEngine.start({});
  expect((await docker.getNetwork('bridge').inspect()).Options['com.docker.network.bridge.name']).toMatch(/^pe-/);
  expect(await run('ip', ['-br', 'link'])).toBe(before);
});

/** Runs shell as root on a Debian whose apt knows one repository, in which docker.io conflicts with docker-ce-cli. */
async function onDebian(shell: string): Promise<void> {
  const repository = String.raw`
cd /tmp
for pair in docker-ce-cli: 'docker.io:Conflicts: docker-ce-cli\n'; do
  mkdir -p p/DEBIAN repo
  printf "Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: a <a@example.com>\nDescription: a\n$(printf %s "$pair" | cut -d: -f2-)" "$(echo "$pair" | cut -d: -f1)" >p/DEBIAN/control
  dpkg-deb -b p new.deb && name=$(dpkg-deb -f new.deb Package).deb && mv new.deb "repo/$name"
  printf '%s\nFilename: %s\nSize: %s\n\n' "$(dpkg-deb -f "repo/$name")" "$name" "$(stat -c %s "repo/$name")" >>repo/Packages
done
printf 'Label: Debian\nDate: %s\nSHA256:\n %s %s Packages\n' "$(date -Ru)" "$(sha256sum <repo/Packages | cut -c-64)" "$(stat -c %s repo/Packages)" >repo/Release
python3 -m http.server -d repo -b 127.0.0.1 8000 2>/dev/null &
until python3 -c "import socket; socket.create_connection(('127.0.0.1', 8000))" 2>/dev/null; do sleep 0.1; done
printf '# A list\nhttp://127.0.0.1:8000/\tpriority:1\n' >mirrors
rm -rf /etc/apt/sources.list.d
echo 'deb [trusted=yes] mirror+file:///tmp/mirrors ./' >/etc/apt/sources.list
apt-get update -qq`;
  await inVolume(folderWith(), `${repository}\n${shell}`, [`${SCRIPT}:/engine.sh:ro`]);
}

test('where installing dockerd would remove a package, set-up refuses and names it', () =>
  onDebian(`
dpkg -i repo/docker-ce-cli.deb
if bash /engine.sh install 0 runsc keep 2>said; then exit 1; fi
grep 'would remove your docker-ce-cli, so nothing was changed' said
dpkg -s docker-ce-cli | grep 'ok installed'`));

test("a cloud image's mirror+file source gives the address that it lists", () =>
  onDebian('[ "$(bash /engine.sh mirror)" = http://127.0.0.1:8000 ]'));

test("where apt has no Debian mirror, as on Ubuntu, the base image comes from mmdebstrap's own", async () => {
  // No source of this apt is then labelled as Debian's.
  const folder = folderWith();
  const script = `sed "s/'Label: Debian'/'Label: Nothing'/" "$0" >engine.sh && bash engine.sh base trixie >base.tar && tar -xOf base.tar ./etc/apt/sources.list`;
  expect(await run('bash', ['-ec', script, SCRIPT], { cwd: folder })).toMatch(/^deb http\S+ trixie main$/m);
});
