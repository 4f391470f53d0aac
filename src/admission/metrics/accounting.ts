import { Counter } from 'prom-client';
import type { Clock } from '../../kube/clock.js';
import type { Instruments, Sample } from '../../runtime/instruments.js';
import type { ClusterView } from '../observe/view.js';
import { CHIP_STATES, countChips } from './chip-states.js';

/** A count walks every Node, so changes that come together share one. */
const RECOUNT_DELAY_MS = 1000;
const MOST_QUEUES_NAMED = 100;
const LABELS = ['state', 'cluster_queue'];

/** Adds up the chip-seconds of each state. It reads the caches alone, and so sends no request. */
export class ChipAccounting {
  private readonly chipSeconds: Counter;
  private readonly queues = new Set<string>();
  private chips: Sample[] = [];
  private accruedAt = 0;
  private leading = false;
  /** Set while a change has not been counted yet. */
  private cancelRecount?: () => void;

  constructor(
    instruments: Instruments,
    private readonly view: ClusterView,
    private readonly clock: Clock,
  ) {
    this.chipSeconds = new Counter({
      name: 'slicegate_chip_seconds_total',
      help: 'Chip-seconds by state and, where a job holds the chips, by ClusterQueue.',
      labelNames: LABELS,
      registers: [instruments.registry],
      collect: () => this.catchUp(),
    });
    for (const state of CHIP_STATES) this.chipSeconds.inc({ state, cluster_queue: '' }, 0);
    instruments.gauges('slicegate_chips', 'The chips that are in each state now.', LABELS, () => {
      this.catchUp();
      return this.chips;
    });
    const { workloads, checks, slices, nodes, pods } = view.stores;
    const recountSoon = (): void => {
      if (this.leading) this.cancelRecount ??= clock.after(RECOUNT_DELAY_MS, () => this.recount());
    };
    for (const store of [workloads, checks, slices, nodes, pods]) store.onChange(recountSoon);
  }

  /** Only the leader counts, so that a sum over the replicas is the fleet. */
  setLeading(leading: boolean): void {
    this.leading = leading;
    this.recount();
  }

  private catchUp(): void {
    if (this.cancelRecount) this.recount();
    else this.accrue();
  }

  private accrue(): void {
    const now = this.clock.now();
    const seconds = Math.max(0, now - this.accruedAt) / 1000;
    this.accruedAt = now;
    for (const [labels, chips] of this.chips) this.chipSeconds.inc(labels, chips * seconds);
  }

  private recount(): void {
    this.cancelRecount?.();
    this.cancelRecount = undefined;
    this.accrue();
    const samples = new Map<string, Sample>();
    if (this.leading)
      countChips(this.view, ({ state, clusterQueue }, chips) => {
        const queue = this.labelFor(clusterQueue);
        const key = `${state} ${queue}`;
        if (!samples.has(key)) samples.set(key, [{ state, cluster_queue: queue }, 0]);
        samples.get(key)![1] += chips;
      });
    this.chips = [...samples.values()];
  }

  private labelFor(queue: string | undefined): string {
    if (!queue || this.queues.has(queue)) return queue ?? '';
    // No ClusterQueue can have this name.
    if (this.queues.size >= MOST_QUEUES_NAMED) return '(other)';
    this.queues.add(queue);
    // A series that begins above 0 would hide its first chip-seconds from `increase`.
    for (const state of ['running', 'forming', 'repairing', 'draining'])
      this.chipSeconds.inc({ state, cluster_queue: queue }, 0);
    return queue;
  }
}
