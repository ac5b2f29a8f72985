import { expect } from 'vitest';
import type { Machine } from './machine.ts';

const START = `
mkdir -p /tmp/image/bin /tmp/image/www && cp /usr/bin/busybox /tmp/image/bin && echo hello >/tmp/image/www/index.html &&
tar -C /tmp/image -c . | docker import - busybox &&
docker run -d --name web --restart always -p 127.0.0.1:8080:80 busybox /bin/busybox httpd -f -h /www`;

// Only what a reboot changes too is left out: the names of veth devices, and counters.
const DESCRIBE = String.raw`
ip -br -4 address | sed -E 's/^veth\S+/veth/' | tr -s ' ' | sort
ip -br link | cut -d' ' -f1 | sed -E 's/^veth.*/veth/' | sort
ip -4 route show table all | sort
for save in iptables-save ip6tables-save; do $save | grep -v '^#' | sed -E 's/\[[0-9:]+\]//' | sort; done
cat /proc/sys/net/ipv4/ip_forward
docker ps -a --format '{{.ID}} {{.State}}'
docker images -q
ls /etc/docker
systemctl is-enabled docker.service docker.socket containerd.service`;

const PACKAGES = "dpkg-query -W -f '${Package} ${Version} ${db:Status-Abbrev}\\n'";

/** Starts a container on the bridge of the machine's own Docker. The result checks that nothing has been harmed since. */
export async function startUsersContainer(machine: Machine): Promise<() => Promise<void>> {
  const packages = async () => (await machine.must('root', PACKAGES)).split('\n');
  await machine.must('root', START);
  const [before, installed] = [await machine.must('root', DESCRIBE), await packages()];
  expect(before).toMatch(/docker0 UP[^]*-A DOCKER .*8080/);
  return async () => {
    const fetch = 'busybox wget -qO- http://127.0.0.1:8080/ || ! journalctl -n 30 -u docker -u containerd';
    await expect.poll(() => machine.must('root', fetch), { timeout: 120_000, interval: 2000 }).toBe('hello\n');
    expect(await machine.must('root', DESCRIBE)).toBe(before);
    expect(await packages()).toEqual(expect.arrayContaining(installed));
    const address = "$(docker inspect -f '{{.NetworkSettings.Networks.bridge.IPAddress}}' web)";
    expect(await machine.must('root', `docker run --rm busybox /bin/busybox wget -qO- http://${address}/`)).toBe(
      'hello\n',
    );
  };
}
