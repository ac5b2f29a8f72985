import type { ExpiringSecrets } from '../base/expiring-secrets.ts';
import type { PackageIndex } from '../gateway/package-index.ts';
import type { PackageRules } from '../policy/package-rules.ts';
import type { Settings } from '../policy/settings.ts';
import type { SessionServices } from '../sessions/assemble.ts';
import type { WriteBacks } from '../shares/write-back.ts';
import type { Events } from '../telemetry/events.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import type { Jobs } from './jobs/jobs.ts';
import type { Link } from './links.ts';
import type { Previews } from './showing/previews.ts';

/** Each of these loads at its first use. */
export type SessionParts = {
  [Name in 'sessions' | 'directory' | 'starter' | 'registry' | 'tombstones' | 'openedHosts']: () => Promise<
    SessionServices[Name]
  >;
};

/** What lasts from call to call. An operation names the ones that it uses. */
export interface Services extends SessionParts {
  settings: Settings;
  rules: PackageRules;
  /** What code can read, and results must not repeat. */
  passedSecrets: Secrets;
  events: Events;
  metrics: Metrics;
  jobs: Jobs;
  links: ExpiringSecrets<Link>;
  previews: Previews;
  /** Where links are served to a caller who is not on HTTP. It listens from the first use on. */
  loopbackOrigin: () => Promise<string>;
  /** What a killed server left half done has been taken back. */
  writeBacks: () => Promise<WriteBacks>;
  index: () => Promise<PackageIndex>;
}

export type Uses<Names extends keyof Services> = Pick<Services, Names>;
