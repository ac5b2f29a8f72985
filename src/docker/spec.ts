import type Docker from 'dockerode';
import { MB } from '../base/text.ts';
import { type SandboxSpec, threadVariables } from '../sandbox/backend.ts';
import { guestCommand } from '../sandbox/guest-code.ts';

export interface Placement {
  runtime: string;
  seccompProfile: string;
  /** Where the engine keeps the volume. */
  mountpoint: string;
  engineCpus: number;
  /** The engine would give the container an SELinux label, and runsc refuses to start with one. */
  selinux: boolean;
  labels: Record<string, string>;
  /** Where the engine sees a folder of this host. */
  enginePath: (hostPath: string) => string;
  /**
   * Docker's network set-up takes a quarter of a start, even with no network. A sandbox needs two things of it: an
   * /etc/hosts, and a loopback device. An engine that offers this file runs runsc with `--network=none`,
   * under which it makes the device itself.
   */
  hostsFile: string | undefined;
}

/** For the supervisor alone, and inside gVisor: user code has none. docs/security.md gives the reason for each. */
const CAPABILITIES = ['SETUID', 'SETGID', 'KILL', 'CHOWN', 'DAC_OVERRIDE', 'SYS_PTRACE'];

const VOLUME = '/var/lib/pymcp';
const BOUND = ['workspace', 'packages'];
/** The engine binds these by their paths. If a supervisor had put a link in the place of one, it would bind the link's target. */
export const BOUND_FOLDERS = BOUND.map((name) => `${VOLUME}/${name}`);

export function containerSpec(spec: SandboxSpec, place: Placement): Docker.ContainerCreateOptions {
  const { limits } = spec;
  const cpus = Math.min(limits.cpus, place.engineCpus);
  const limit = (Name: string, value: number): Docker.Ulimit => ({ Name, Soft: value, Hard: value });
  return {
    name: spec.volume,
    Image: spec.image,
    Entrypoint: guestCommand,
    Cmd: [],
    User: '0:0',
    WorkingDir: '/',
    Hostname: 'sandbox',
    Env: threadVariables(cpus).map((pair) => pair.join('=')),
    Labels: place.labels,
    NetworkDisabled: place.hostsFile !== undefined,
    Healthcheck: { Test: ['NONE'] },
    OpenStdin: true,
    StdinOnce: true,
    AttachStdin: true,
    AttachStdout: true,
    AttachStderr: true,
    HostConfig: {
      Runtime: place.runtime,
      AutoRemove: true,
      Init: false,
      NetworkMode: 'none',
      // Otherwise Docker's network set-up would copy in the host's resolvers and search domains.
      Dns: ['127.0.0.1'],
      DnsSearch: ['.'],
      ReadonlyRootfs: true,
      CapDrop: ['ALL'],
      CapAdd: [...CAPABILITIES, ...(spec.addsAddresses ? ['NET_ADMIN'] : []), ...(spec.hides ? ['SYS_ADMIN'] : [])],
      SecurityOpt: [
        'no-new-privileges',
        `seccomp=${place.seccompProfile}`,
        ...(place.selinux ? ['label=disable'] : []),
      ],
      // Any other driver would copy every frame to the host's disk.
      LogConfig: { Type: 'none', Config: {} },
      Memory: limits.memory_mb * MB,
      MemorySwap: limits.memory_mb * MB,
      NanoCpus: Math.round(cpus * 1e9),
      // Reaching this kills the whole sandbox, where nproc gives a clean error. It is only a backstop.
      PidsLimit: limits.processes * 6 + 512,
      Ulimits: [
        limit('nproc', limits.processes),
        limit('nofile', limits.open_files),
        limit('fsize', limits.disk_mb * MB),
        limit('core', 0),
      ],
      ShmSize: limits.shm_mb * MB,
      Tmpfs: { '/tmp': `rw,exec,nosuid,nodev,mode=1777,size=${limits.tmp_mb}m` },
      // User code sees two folders of the volume. Docker has no sub-path mounts before version 26, so they are binds.
      Binds: BOUND.map((name) => `${place.mountpoint}/${name}:/${name}`),
      Mounts: [
        {
          Type: 'volume',
          Source: spec.volume,
          Target: VOLUME,
          VolumeOptions: { NoCopy: true } as Docker.MountSettings['VolumeOptions'],
        },
        ...(place.hostsFile === undefined
          ? []
          : [{ Type: 'bind' as const, Source: place.hostsFile, Target: '/etc/hosts', ReadOnly: true }]),
        ...spec.shares.map(({ hostPath, path }) => ({
          Type: 'bind' as const,
          Source: place.enginePath(hostPath),
          Target: path,
          ReadOnly: true,
          // A mount below the folder would come along writable.
          BindOptions: { NonRecursive: true } as unknown as Docker.MountSettings['BindOptions'],
        })),
      ],
      // Lets a stock runsc registration pass the isolation check on Docker 24 and later. Older engines ignore it.
      Annotations: { 'dev.gvisor.flag.oci-seccomp': 'true' },
    } as Docker.HostConfig,
  };
}
