const NO_LAG = { until: 0 };
/** A live read, the decision on it and the writes that follow take no longer, unless one is slowed. */
const RECONCILE_MS = 1000;
/** By then the controller's longest backoff is over, as are its deferred writes. */
export const CALM_AFTER_FAULT_MS = 12_000;

/** What lies between the controller and the server, with the faults that are armed in it. */
export class Network {
  watches = new Set();
  lags = {};
  /** Each waits for `skip` requests that it is `on`, and then strikes `times` of them. */
  traps = [];
  outageUntil = 0;
  refusesCreatesUntil = 0;
  refusesRepairsUntil = 0;
  /** The last moment at which a fault was at work. */
  disturbedUntil = 0;
  /** When that spell of faults began. */
  disturbedSince = 0;
  /** `{ from, until }` of each request that was slowed. */
  delays = [];
  writesSent = 0;

  constructor(clock, server) {
    this.clock = clock;
    server.onChange(({ kind }) => {
      for (const watch of this.watches) if (watch.kind === kind) watch.poke();
    });
  }

  disturb(forMs = 0) {
    const until = this.clock.now() + forMs;
    if (this.clock.now() > this.disturbedUntil + CALM_AFTER_FAULT_MS)
      this.disturbedSince = this.clock.now();
    this.disturbedUntil = Math.max(this.disturbedUntil, until);
    return until;
  }

  /** A write that lands now may rest on a live read of what was last true `at` that time. */
  mayBeInFlight(at) {
    const delayMs = this.delays
      .filter(({ until }) => until > at)
      .reduce((sum, { from, until }) => sum + until - Math.max(from, at), 0);
    return this.clock.now() <= at + RECONCILE_MS + delayMs;
  }

  /** A cache may still show what was last true `at` that time. */
  mayBeUnseen(at) {
    const isDisturbed = this.clock.now() <= this.disturbedUntil + CALM_AFTER_FAULT_MS;
    return isDisturbed && at >= this.disturbedSince - RECONCILE_MS;
  }

  isLagging() {
    return Object.values(this.lags).some(({ until }) => this.mayBeInFlight(until));
  }

  lagOf(kind) {
    return this.lags[kind] ?? NO_LAG;
  }

  lag(kind, { ms, merges, gapMs }) {
    const until = Math.max(this.lagOf(kind).until, this.disturb(ms));
    this.lags[kind] = { until, merges, gapMs };
  }

  /** What they had yet to show is lost with them. False if none was open. */
  endWatches(kind, error) {
    const open = [...this.watches].filter((watch) => watch.kind === kind && !watch.replica.isDead);
    for (const watch of open) watch.hangUp(error);
    this.disturb();
    return open.length > 0;
  }

  arm(trap) {
    this.traps.push({ skip: 0, times: 1, ...trap });
  }

  /** `sort` is `read`, `write` or `event`. */
  trapFor(sort) {
    if (this.clock.now() < this.outageUntil) return { effect: 'outage' };
    for (const trap of this.traps) {
      if (trap.times === 0 || (trap.on !== sort && trap.on !== 'any') || trap.skip-- > 0) continue;
      trap.times--;
      return trap;
    }
    return undefined;
  }
}
