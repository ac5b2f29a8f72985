import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { debianMirror } from '../../src/setup/engine-script.ts';
import { cached, run } from '../support/programs.ts';

const PACKAGES =
  `systemd-sysv udev dbus libpam-systemd linux-image-cloud-amd64 docker.io docker-cli nodejs sudo iproute2
  iptables acl openssh-server ca-certificates busybox-static git`.split(/\s+/);

export const PASSWORD = 'correct-horse';

function bootstrap(target: string, ...options: string[]): Promise<string> {
  return run('mmdebstrap', ['--quiet', '--variant=apt', ...options, 'trixie', target, debianMirror(process.env) ?? '']);
}

/** Debian 13 with systemd and Docker, and a second, small tree with nothing but Python. They are made once. */
export function debianTrees(): Promise<string> {
  return cached('machine', async (folder) => {
    mkdirSync(folder, { recursive: true });
    const lean = ['doc', 'man', 'locale'].map((name) => `--dpkgopt=path-exclude=/usr/share/${name}/*`);
    await bootstrap(join(folder, 'system.tar'), `--include=${PACKAGES.join()}`, ...lean);
    await bootstrap(join(folder, 'python.tar'), '--include=python3', ...lean);
  });
}

/** `ann` may use sudo, with a password. `bob` may use Docker, and not sudo. apt's sources are a cloud image's. */
const CONFIGURE = String.raw`
cd "$ROOT"
echo machine >etc/hostname
echo '127.0.0.1 localhost machine' >etc/hosts
echo 'nameserver 10.0.2.3' >etc/resolv.conf
printf '[Match]\nName=e*\n[Network]\nAddress=10.0.2.15/24\nGateway=10.0.2.2\nLinkLocalAddressing=no\nIPv6AcceptRA=no\n' >etc/systemd/network/wired.network
chroot . systemctl enable systemd-networkd
chroot . systemctl mask systemd-networkd-wait-online apt-daily.timer apt-daily-upgrade.timer
mkdir -p etc/apt/mirrors
echo "$MIRROR" >etc/apt/mirrors/debian.list
echo 'deb mirror+file:///etc/apt/mirrors/debian.list trixie main' >etc/apt/sources.list
chroot . useradd -m -s /bin/bash -G sudo ann
chroot . useradd -m -s /bin/bash -G docker bob
chroot . usermod -p "$(openssl passwd -6 "$PASSWORD")" ann
cp "$KEY.pub" etc/ssh/keys
echo 'AuthorizedKeysFile /etc/ssh/keys' >etc/ssh/sshd_config.d/test.conf
cp -r "$FILES/." .
chroot . chown -R ann: home/ann
cp boot/vmlinuz-* "$OUT/kernel"
cp boot/initrd.img-* "$OUT/initrd"
mke2fs -q -t ext4 -d . "$OUT/disk" 12G`;

/** Writes `kernel`, `initrd`, `disk` and `key` into `folder`. The tree `files` is laid over the system. */
export async function makeDisk(folder: string, files: string): Promise<void> {
  const [root, key] = [join(folder, 'root'), join(folder, 'key')];
  mkdirSync(root);
  await run('ssh-keygen', ['-q', '-t', 'ed25519', '-N', '', '-f', key]);
  await run('tar', ['-xf', join(await debianTrees(), 'system.tar'), '-C', root]);
  const variables = { ROOT: root, OUT: folder, KEY: key, FILES: files, MIRROR: debianMirror(process.env), PASSWORD };
  await run('bash', ['-ec', CONFIGURE], { env: { PATH: '/usr/sbin:/usr/bin:/sbin:/bin', ...variables } });
  await run('rm', ['-rf', root]);
}
