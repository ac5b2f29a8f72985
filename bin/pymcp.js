#!/usr/bin/env node
import './require-node.js';

import('../dist/cli/main.js').catch((error) => {
  if (error.code !== 'ERR_MODULE_NOT_FOUND') throw error;
  console.error('pymcp is not built: run `npm run demo`, or `npm install`, in its folder.');
  process.exit(1);
});
