import { type Level, type Logger, pino } from 'pino';

export type Log = Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;
export type LogLevel = Level | 'silent';

/** One JSON object a line, with the `severity`, `message` and `time` keys that Cloud Logging reads. */
export function createLog(level: LogLevel): Log {
  return pino({
    level,
    base: undefined,
    messageKey: 'message',
    timestamp: pino.stdTimeFunctions.isoTime,
    formatters: {
      level: (label) => ({
        level: label,
        severity: label === 'warn' ? 'WARNING' : label.toUpperCase(),
      }),
    },
  });
}
