import { readFileSync } from 'node:fs';
import type { V1PersistentVolumeClaim, V1Pod } from '@kubernetes/client-node';
import { packagePath } from '../base/package.ts';
import { MB } from '../base/text.ts';
import type { Limits } from '../policy/schema.ts';
import { type SandboxSpec, threadVariables } from '../sandbox/backend.ts';
import { guestCommand } from '../sandbox/guest-code.ts';
import { seccompFilters } from './seccomp.ts';

export const CONTAINER = 'sandbox';
const POD_PROGRAM = ['python3', '-I', '-S', '-c', readFileSync(packagePath('src/guest/pod.py'), 'utf8')];
const FILTERS = seccompFilters();

export function pvcSpec(
  name: string,
  limits: Limits,
  labels: Record<string, string>,
  storageClassName?: string,
): V1PersistentVolumeClaim {
  // The history holds a copy of the present files, beside its budget for earlier ones.
  const storage = `${2 * limits.disk_mb + limits.history_mb + limits.host_floor_mb}Mi`;
  return {
    metadata: { name, labels },
    spec: { accessModes: ['ReadWriteOnce'], storageClassName, resources: { requests: { storage } } },
  };
}

export function podSpec(
  { volume, image, limits }: SandboxSpec,
  labels: Record<string, string>,
  runtimeClassName: string,
): V1Pod {
  return {
    metadata: { name: volume, labels },
    spec: {
      runtimeClassName,
      restartPolicy: 'Never',
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      hostname: 'sandbox',
      dnsPolicy: 'None',
      dnsConfig: { nameservers: ['127.0.0.1'] },
      terminationGracePeriodSeconds: 1,
      volumes: [{ name: 'session', persistentVolumeClaim: { claimName: volume } }],
      containers: [
        {
          name: CONTAINER,
          image,
          imagePullPolicy: 'IfNotPresent',
          command: POD_PROGRAM,
          workingDir: '/',
          // A file of the node that anyone may write. Here the sandbox's own /tmp hides it.
          terminationMessagePath: '/tmp/termination-log',
          env: threadVariables(limits.cpus).map(([name, value]) => ({ name, value })),
          resources: {
            // What an idle session uses. A cluster that cannot overcommit should raise it with a LimitRange.
            requests: { memory: '128Mi', cpu: '10m' },
            limits: { memory: `${limits.memory_mb}Mi`, cpu: `${Math.round(limits.cpus * 1000)}m` },
          },
          securityContext: {
            runAsUser: 0,
            runAsGroup: 0,
            readOnlyRootFilesystem: true,
            allowPrivilegeEscalation: false,
            // To map the users of the supervisor's namespace, root among them.
            capabilities: { drop: ['ALL'], add: ['SETUID', 'SETGID', 'SETFCAP'] },
          },
          volumeMounts: [
            { name: 'session', mountPath: '/var/lib/pymcp' },
            { name: 'session', mountPath: '/workspace', subPath: 'workspace' },
            { name: 'session', mountPath: '/packages', subPath: 'packages' },
          ],
        },
      ],
    },
  };
}

/** What the server runs in the pod, by exec. */
export function enclosedCommand({ limits, addsAddresses }: SandboxSpec): string[] {
  const settings = {
    adds_addresses: addsAddresses,
    filters: FILTERS,
    tmpfs: { '/tmp': `mode=1777,size=${limits.tmp_mb * MB}`, '/dev/shm': `mode=1777,size=${limits.shm_mb * MB}` },
    limits: {
      RLIMIT_NPROC: limits.processes,
      RLIMIT_NOFILE: limits.open_files,
      RLIMIT_FSIZE: limits.disk_mb * MB,
      RLIMIT_CORE: 0,
    },
  };
  return [...POD_PROGRAM, JSON.stringify(settings), ...guestCommand];
}
