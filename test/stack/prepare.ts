// All that the stack's tests download or build. They then run in a network namespace with no way out.
import { cleanUp } from '../support/cleanup.ts';
import { buildStack } from '../support/images.ts';
import { newerDockerd } from '../support/tools.ts';

await newerDockerd();
await buildStack().finally(cleanUp);
