import { createRequire } from 'node:module';
import type { Logger } from 'winston';
import { mapStrings, type Secrets, withoutCredentials } from './secrets.ts';

const LEVELS = ['error', 'warn', 'info', 'debug'] as const;
type Level = (typeof LEVELS)[number];

export type Log = Record<Level, (message: string, fields?: Record<string, unknown>) => void>;

/** JSON lines on stderr: on stdio, stdout is the protocol. winston is loaded by the first line, to keep the start quick. */
export function createLog(threshold: string, secrets: Secrets): Log {
  let logger: Logger | undefined;
  const write = (level: Level, message: string, fields = {}): void => {
    logger ??= createLogger(threshold, secrets);
    logger.log({ ...fields, level, message });
  };
  const entries = LEVELS.map((level) => [level, write.bind(undefined, level)]);
  return Object.fromEntries(entries) as Log;
}

function createLogger(level: string, secrets: Secrets): Logger {
  const winston = createRequire(import.meta.url)('winston') as typeof import('winston');
  const line = winston.format.printf((entry) =>
    JSON.stringify(mapStrings({ ...entry }, (text) => withoutCredentials(secrets.mask(text)))),
  );
  return winston.createLogger({
    level,
    format: winston.format.combine(winston.format.timestamp(), line),
    transports: [new winston.transports.Stream({ stream: process.stderr })],
  });
}
