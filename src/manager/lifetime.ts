import { messageOf } from '../kube/errors.js';
import type { Log } from '../runtime/log.js';

/** Under the 10 s that Google's Deployment gives a pod to stop. */
const LONGEST_STOP_MS = 9000;

/** The life of the process: it ends on SIGTERM or SIGINT, and stops its parts in reverse order. */
export class Lifetime {
  private readonly ending = new AbortController();
  private readonly parts: (() => unknown)[] = [];

  constructor(private readonly log: Log) {}

  get signal(): AbortSignal {
    return this.ending.signal;
  }

  onStop(stop: () => unknown): void {
    this.parts.push(stop);
  }

  /** Runs `start`, and resolves when the process has been told to stop and has done so. */
  async run(start: () => Promise<void>): Promise<void> {
    // With no listener left, the next signal ends the process at once.
    let stopListening = (): unknown => undefined;
    const told = new Promise<void>((resolve) => {
      stopListening = () => process.off('SIGTERM', onSignal).off('SIGINT', onSignal);
      const onSignal = (signal: NodeJS.Signals): void => {
        stopListening();
        this.log.info({ signal }, 'stopping');
        resolve();
      };
      process.on('SIGTERM', onSignal).on('SIGINT', onSignal);
    });
    try {
      await Promise.race([start().then(() => told), told]);
    } catch (error) {
      // Set now, in case the stop has to be cut short.
      process.exitCode = 1;
      throw error;
    } finally {
      stopListening();
      await this.stop();
    }
    this.log.info('stopped');
  }

  private async stop(): Promise<void> {
    this.ending.abort();
    const deadline = setTimeout(() => {
      this.log.warn('stopped without waiting any longer for the API server');
      process.exit();
    }, LONGEST_STOP_MS);
    for (let part = this.parts.pop(); part; part = this.parts.pop()) {
      try {
        await part();
      } catch (error) {
        this.log.warn({ cause: messageOf(error) }, 'a part did not stop cleanly');
      }
    }
    clearTimeout(deadline);
  }
}
