// All that the stack's tests download or build. They then run in a network namespace with no way out.
import { wheelsOfApps } from '../support/apps.ts';
import { cleanUp } from '../support/cleanup.ts';
import { buildStack } from '../support/images.ts';
import { newerDockerd } from '../support/tools.ts';

await Promise.all([newerDockerd(), wheelsOfApps()]);
await buildStack().finally(cleanUp);
