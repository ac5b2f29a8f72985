import type { PackageIndex } from '../gateway/package-index.ts';
import type { PackageRules } from '../policy/package-rules.ts';
import type { Settings } from '../policy/settings.ts';
import type { Sessions } from '../sessions/sessions.ts';
import type { WriteBacks } from '../shares/write-back.ts';
import type { Events } from '../telemetry/events.ts';
import type { Metrics } from '../telemetry/metrics.ts';
import type { Secrets } from '../telemetry/secrets.ts';
import type { Jobs } from './jobs/jobs.ts';
import type { Links } from './links.ts';

/** What lasts from call to call. An operation names the ones that it uses. */
export interface Services {
  settings: Settings;
  rules: PackageRules;
  /** What code can read, and results must not repeat. */
  passedSecrets: Secrets;
  events: Events;
  metrics: Metrics;
  jobs: Jobs;
  links: Links;
  /** Where links are served to a caller who is not on HTTP. It listens from the first use on. */
  loopbackOrigin: () => Promise<string>;
  /** What a killed server left half done has been taken back. */
  writeBacks: () => Promise<WriteBacks>;
  sessions: () => Promise<Sessions>;
  index: () => Promise<PackageIndex>;
}

export type Uses<Names extends keyof Services> = Pick<Services, Names>;
