import type { Clock } from '../../kube/clock.js';

/** Changes come in bursts, and one report covers a burst. */
const SETTLE_MS = 200;
const SHARE_OF_A_CORE = 0.1;

function processCpuMs(): number {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

/** Runs `work` soon after each request, but so seldom that it takes at most a tenth of a core. */
export function paced(
  work: () => void,
  clock: Pick<Clock, 'after'>,
  cpuMs = processCpuMs,
): { request(): void; stop(): void } {
  let cancel: (() => void) | undefined;
  let isDue = false;
  const run = (): void => {
    cancel = undefined;
    if (!isDue) return;
    isDue = false;
    const before = cpuMs();
    work();
    cancel = clock.after(Math.max(SETTLE_MS, (cpuMs() - before) / SHARE_OF_A_CORE), run);
  };
  return {
    request() {
      isDue = true;
      cancel ??= clock.after(SETTLE_MS, run);
    },
    stop: () => cancel?.(),
  };
}
