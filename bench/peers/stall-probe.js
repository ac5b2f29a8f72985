// Loaded into the server. On SIGUSR2 it writes the longest stall of its event loop since the last one, in ms.
import { renameSync, writeFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';

const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
process.on('SIGUSR2', () => {
  writeFileSync(`${process.env.STALL_REPORT}.new`, `${delays.max / 1e6}`);
  renameSync(`${process.env.STALL_REPORT}.new`, process.env.STALL_REPORT);
  delays.reset();
});
