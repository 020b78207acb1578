import { type Logger, pino } from 'pino';

export type { Logger };

/** JSON lines on stderr, written at once: Lambda may freeze the process as soon as a handler returns. */
export function createLogger(component: string): Logger {
  return pino(
    {
      level: process.env.STOWAGE_LOG_LEVEL ?? 'info',
      base: { component },
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    pino.destination({ fd: 2, sync: true }),
  );
}
