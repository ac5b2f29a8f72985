// All that the tests download. They then run in a network namespace with no way out.
import { installOpenWebUi } from './install.ts';

await installOpenWebUi();
