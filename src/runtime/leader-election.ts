import { randomUUID } from 'node:crypto';
import type { Api } from '../kube/api.js';
import { keyOf, type ObjectId } from '../kube/types.js';
import { type Lease, LEASES, microTime, withHandover } from './lease.js';
import type { Log } from './log.js';
import { Loop } from './loop.js';
import { NamedObject } from './named-object.js';
import { type Retry, withRetry } from './retry.js';

export interface ElectionOptions {
  /** Not one that is shared with other work, whose rate limit could starve a renewal. */
  api: Api;
  log: Log;
  lease: ObjectId;
  /** The pod or host. */
  instance: string;
  durationSeconds?: number;
  /** Why this replica would make a poor leader now, if it would. It then lets others go first. */
  whyUnfit?(): string | undefined;
  /** A version to leave on the Lease when it is released, for the next leader to catch up to. */
  handover?(): string | undefined;
  /** `previous` is the Lease as it was before this replica took it. */
  onElected(previous: Lease | undefined): void;
  /** Called at the moment that the right to write is lost, even while a renewal hangs. */
  onLapsed?(): void;
  /** The Lease is not sought again until this resolves, so that two leader sessions never overlap. */
  onDeposed(): Promise<void>;
}

const DEFAULT_DURATION_SECONDS = 15;
// Moments in a leader session, as shares of the Lease's duration since the last renewal.
const RENEW_AT = 2 / 15;
const STOP_WRITING_AT = 10 / 15;
/** Taking over early is safe only from another slicegate, which is known to have stopped writing. */
const TAKE_OVER_AT = 14 / 15;
/** How long a replica that is unfit to lead leaves a free Lease to others, as a share of its duration. */
const LEAVE_TO_OTHERS_FOR = 5 / 15;
/** If no other took it, the replica leads for this many durations before it offers the Lease again. */
const OFFER_AGAIN_AFTER = 4;
const MOST_RELEASE_ATTEMPTS = 3;
const OUR_MARK = '_slicegate-';

/**
 * Leader election on a Lease, compatible with client-go's. Every interval is measured on this
 * process's monotonic clock, so the machines' clocks need not agree.
 */
export class LeaderElection {
  readonly identity: string;
  private readonly durationMs: number;
  private readonly lease: NamedObject<Lease>;
  private readonly loop: Loop;
  private leading = false;
  /** When the last renewal that succeeded was sent. */
  private renewedAt = -Infinity;
  private lapse?: NodeJS.Timeout;
  /** Since when this replica has been leaving a free Lease to others. */
  private leftSince?: number;
  private mayOfferAt = 0;
  /** Another replica's hold. It is kept when the Lease is deleted, since that does not stop its holder. */
  private rival?: { identity: string; record: string; lapsesAt: number };

  constructor(private readonly options: ElectionOptions) {
    this.identity = options.instance + OUR_MARK + randomUUID();
    this.durationMs = (options.durationSeconds ?? DEFAULT_DURATION_SECONDS) * 1000;
    this.loop = new Loop('take or renew the Lease', () => this.step(), options.log);
    this.lease = new NamedObject(options.api, LEASES, options.lease, options.log, () =>
      this.observe(),
    );
  }

  /** Ask before every write. It turns false by itself, even while a renewal hangs. */
  get holdsLease(): boolean {
    return performance.now() < this.renewedAt + this.durationMs * STOP_WRITING_AT;
  }

  /** For how long every attempt to take or renew the Lease has failed. */
  get failingForMs(): number {
    return this.loop.failingForMs;
  }

  /** Rejects if `retry` gives up on the first read or write of the Lease. Later failures are retried. */
  async start(retry: Retry = withRetry): Promise<void> {
    await this.lease.start(retry);
    await retry(() => this.step());
    this.loop.start();
  }

  /** With `release`, a standby takes over at once, so pass it only when no write is in flight. */
  async stop({ release }: { release: boolean }): Promise<void> {
    await this.loop.stop();
    this.giveUpRightToWrite();
    try {
      if (release) await this.release();
    } finally {
      await this.lease.stop();
    }
  }

  private observe(): void {
    const lease = this.lease.current;
    const { holderIdentity: identity, leaseDurationSeconds, renewTime } = lease?.spec ?? {};
    const record = [identity, renewTime, leaseDurationSeconds].join();
    if (lease && identity !== this.identity) this.loseRightToWrite();
    if (!identity || identity === this.identity) {
      if (lease) this.rival = undefined;
    } else if (record !== this.rival?.record) {
      if (identity !== this.rival?.identity)
        this.options.log.info({ leader: identity }, 'standing by');
      const durationMs = leaseDurationSeconds ? leaseDurationSeconds * 1000 : this.durationMs;
      const share = identity.includes(OUR_MARK) ? TAKE_OVER_AT : 1;
      this.rival = { identity, record, lapsesAt: performance.now() + durationMs * share };
    }
    this.loop.wake();
  }

  private async step(): Promise<number> {
    if (this.leading && !this.holdsLease) {
      this.leading = false;
      this.options.log.warn('lost the Lease: writing has stopped');
      await this.options.onDeposed();
    }
    const whyUnfit = this.options.whyUnfit?.();
    if (this.leading && whyUnfit && performance.now() >= this.mayOfferAt)
      await this.offer(whyUnfit);
    const lease = this.lease.current;
    const sentAt = performance.now();
    const dueAt = this.rival?.lapsesAt ?? this.renewedAt + this.durationMs * RENEW_AT;
    if (sentAt < dueAt) {
      this.leftSince = undefined;
      return dueAt - sentAt;
    }
    if (whyUnfit && !this.leading) {
      const takeAt = (this.leftSince ??= sentAt) + this.durationMs * LEAVE_TO_OTHERS_FOR;
      if (sentAt < takeAt) return takeAt - sentAt;
    }
    if (!(await this.lease.write(lease, { spec: this.claim(lease) }))) return 0;
    // The watch may already have shown a later holder.
    if (this.lease.current?.spec?.holderIdentity !== this.identity) return 0;
    this.noteRenewal(sentAt);
    if (!this.leading) {
      this.leading = true;
      this.leftSince = undefined;
      this.mayOfferAt = whyUnfit ? sentAt + this.durationMs * OFFER_AGAIN_AFTER : 0;
      this.options.log.info({ lease: keyOf(this.lease.id), identity: this.identity }, 'leading');
      this.options.onElected(lease);
    }
    return 0;
  }

  private noteRenewal(sentAt: number): void {
    this.renewedAt = sentAt;
    clearTimeout(this.lapse);
    const leftMs = sentAt + this.durationMs * STOP_WRITING_AT - performance.now();
    this.lapse = setTimeout(() => this.loseRightToWrite(), leftMs);
  }

  private loseRightToWrite(): void {
    if (this.renewedAt === -Infinity) return;
    this.giveUpRightToWrite();
    this.options.onLapsed?.();
    this.loop.wake();
  }

  private giveUpRightToWrite(): void {
    clearTimeout(this.lapse);
    this.renewedAt = -Infinity;
  }

  private async offer(cause: string): Promise<void> {
    this.leading = false;
    this.options.log.warn({ cause }, 'offering the Lease to a standby');
    await this.options.onDeposed();
    // Writes that were cancelled may still land, and then a standby has to wait the Lease out.
    const writesFinished = this.holdsLease;
    this.giveUpRightToWrite();
    if (writesFinished) await this.release();
  }

  private async release(): Promise<void> {
    for (let attempts = 0; attempts < MOST_RELEASE_ATTEMPTS; attempts++) {
      const held = this.lease.current;
      if (held?.spec?.holderIdentity !== this.identity) return;
      // A second is the least that the API accepts.
      const spec = { ...held.spec, holderIdentity: '', leaseDurationSeconds: 1 };
      const noted = withHandover(held, this.options.handover?.());
      if (await withRetry(() => this.lease.write(noted, { spec })))
        return this.options.log.info('released the Lease');
    }
  }

  private claim(lease: Lease | undefined): Lease['spec'] {
    const now = microTime(Date.now());
    const kept = { ...lease?.spec, leaseDurationSeconds: this.durationMs / 1000, renewTime: now };
    if (lease?.spec?.holderIdentity === this.identity) return kept;
    const leaseTransitions = lease ? (lease.spec?.leaseTransitions ?? 0) + 1 : 0;
    return { ...kept, holderIdentity: this.identity, acquireTime: now, leaseTransitions };
  }
}
