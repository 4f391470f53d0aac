import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Level, type Logger, pino } from 'pino';

export type Log = Pick<Logger, 'debug' | 'info' | 'warn' | 'error'>;
export type LogLevel = Level | 'silent';

const MOST_UNREAD_BYTES = 4 * 2 ** 20;
const LONGEST_FLUSH_MS = 500;

/**
 * One JSON object a line, with the `severity`, `message` and `time` keys that Cloud Logging reads.
 * A reader that stops reading never blocks the process: lines wait in memory up to a limit, and
 * past it are dropped and counted. pino's own destination would block, at the latest on exit.
 */
export function createLog(level: LogLevel, output: Writable = process.stdout): Log {
  let dropped = 0;
  const log = pino(
    {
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
    },
    {
      write(line) {
        if (output.writableLength > MOST_UNREAD_BYTES) dropped++;
        else output.write(line);
      },
    },
  );
  output.on('drain', () => {
    if (dropped > 0) log.warn({ dropped }, 'dropped log lines while nothing read the output');
    dropped = 0;
  });
  return log;
}

/** Gives the last lines a moment to be read. Call it before `process.exit`. */
export async function flushLog(): Promise<void> {
  const flushed = new Promise((resolve) => process.stdout.write('', resolve));
  await Promise.race([flushed, sleep(LONGEST_FLUSH_MS, undefined, { ref: false })]);
}
