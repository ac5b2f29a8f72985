// Loaded into the server. On SIGUSR2 it writes the longest stall of its event loop since the last, and its peak memory.
import { writeFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';

const delays = monitorEventLoopDelay({ resolution: 1 });
delays.enable();
process.on('SIGUSR2', () => {
  const figures = { stall: delays.max / 1e6, memory: process.resourceUsage().maxRSS / 1024 };
  writeFileSync(process.env.STALL_REPORT, JSON.stringify(figures));
  delays.reset();
});
