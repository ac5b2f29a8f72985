import type { PackageRules } from '../policy/package-rules.ts';
import { LOCAL, profileFor } from '../policy/profile.ts';
import type { Profiles } from '../policy/profiles.ts';
import { grantsOf } from '../policy/schema.ts';
import type { Backend } from '../sandbox/backend.ts';
import type { Registry } from '../sandbox/registry.ts';
import { describeExposed } from '../shares/exposure.ts';
import type { Log } from '../telemetry/log.ts';
import { Capacity } from './capacity.ts';
import type { ConnectionsContext } from './connections.ts';
import { Directory } from './directory.ts';
import { FolderRegistry } from './folder-registry.ts';
import { Housekeeping } from './housekeeping.ts';
import { Starter, shapeOf } from './starter.ts';
import { Leases } from './leases.ts';
import { OpenedHosts } from './opened-hosts.ts';
import { Pool } from './pool.ts';
import { Sessions } from './sessions.ts';
import { Tombstones } from './tombstones.ts';
import { Volumes } from './volumes.ts';

interface Context extends ConnectionsContext {
  server: string;
  backend: Backend;
  rules: PackageRules;
  profiles: Profiles;
  log: Log;
}

/** What other layers use of this one. The core hands each user only the part that it names. */
export interface SessionServices {
  sessions: Sessions;
  directory: Directory;
  starter: Starter;
  registry: Registry;
  tombstones: Tombstones;
  openedHosts: OpenedHosts;
  /** Call it when the settings have changed. */
  followPolicy: () => void;
  countSandboxes: () => { session: number; pool: number };
  /** Fills the pool and begins the sweeps. Nothing is started before this. */
  warm: () => void;
  close: () => Promise<void>;
}

export function assembleSessions(context: Context): SessionServices {
  const { settings, backend, log, events } = context;
  const { pool_size: size, preload, max, retention_days: retentionDays } = settings.sessions;
  const registry = backend.registry ?? new FolderRegistry(settings.stateDir, context.server);
  const [capacity, leases] = [new Capacity(settings.sessions), new Leases(registry)];
  const starter = new Starter(settings, backend, registry, context.rules);
  const usualShape = () => shapeOf(settings, profileFor(settings, settings.multiTenant ? '*' : LOCAL), settings.image);
  const pool: Pool = new Pool(starter, {
    shape: usualShape(),
    size,
    preload,
    room: () => max - capacity.size,
    isBusy: () => sessions.busy,
  });
  const volumes = new Volumes(starter, registry, pool, settings.sessions);
  const tombstones = new Tombstones(settings.stateDir);
  const openedHosts = new OpenedHosts({ ...context, registry, leases, volumes });
  const housekeeping = new Housekeeping({
    starter,
    registry,
    tombstones,
    leases,
    pool,
    openedHosts,
    log,
    events,
    retentionDays,
  });
  const parts = { registry, leases, capacity, volumes, tombstones, housekeeping, openedHosts };
  const sessions = new Sessions({ ...context, ...parts });
  return {
    sessions,
    directory: new Directory({ registry, leases, volumes, housekeeping }),
    starter,
    registry,
    tombstones,
    openedHosts,
    followPolicy() {
      sessions.followPolicy();
      housekeeping.inBackground(openedHosts.reviewStopped());
      pool.reshape(usualShape());
    },
    countSandboxes: () => ({ session: capacity.size, pool: pool.ready }),
    warm: () => void (housekeeping.start() && warnOfExposure(context)),
    async close() {
      starter.hiddenSecrets.close();
      await housekeeping.stop(Promise.allSettled([sessions.close(), pool.close()]));
      await backend.close?.();
    },
  };
}

async function warnOfExposure({ settings, log }: Context): Promise<void> {
  const shares = new Set([settings, ...grantsOf(settings)].flatMap((each) => each.shares ?? []));
  const exposed = settings.hide_secrets ? undefined : await describeExposed([...shares], settings.privatePaths);
  if (exposed) log.warn(`${exposed} Hiding is turned off, by \`--no-hide-secrets\` or \`hide_secrets\`.`);
}
