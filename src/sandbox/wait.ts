import { setTimeout as sleep } from 'node:timers/promises';
import { SetupError } from '../kube/errors.js';
import type { Daemon } from './process.js';

const CEILING_MS = 150_000;
const INTERVAL_MS = 100;

/** Waits for a part of the sandbox to come up. It gives up at once if that part's program ends. */
export async function waitUntilUp(
  what: string,
  isUp: () => Promise<unknown>,
  daemon?: Daemon,
): Promise<void> {
  const deadline = Date.now() + CEILING_MS;
  let lastError = '';
  const note = (error: unknown): void => void (lastError = String(error));
  while (!(await isUp().catch(note))) {
    if (daemon?.exit) throw new SetupError(`${what} ended at start-up: ${daemon.lastLines(3)}`);
    if (Date.now() > deadline) {
      const detail = daemon?.lastLines(3) ?? lastError;
      throw new SetupError(`${what} was not up after ${CEILING_MS / 1000}s. ${detail}`);
    }
    await sleep(INTERVAL_MS);
  }
}

export async function answersOk(url: string): Promise<boolean> {
  const response = await fetch(url, { signal: AbortSignal.timeout(5000) });
  await response.arrayBuffer();
  return response.ok;
}
