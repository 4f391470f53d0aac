import { Counter } from 'prom-client';
import type { Clock } from '../../kube/clock.js';
import type { Instruments, Sample } from '../../runtime/instruments.js';
import type { ClusterView } from '../observe/view.js';
import { CHIP_STATES, type ChipUse, countChips, JOB_STATES } from './chip-states.js';

/** A count walks every Node, so changes that come together share one. */
const RECOUNT_DELAY_MS = 1000;
const MOST_QUEUES_NAMED = 100;
const MOST_NAMESPACES_NAMED = 200;
/** No ClusterQueue or namespace can have this name. */
const OTHER = '(other)';

type Labels = Record<string, string>;

/** One way of dividing the chips up, with the counter of its chip-seconds. */
interface Ledger {
  seconds: Counter;
  /** Undefined leaves these chips out. */
  labelsOf(use: ChipUse): Labels | undefined;
  chips: Sample[];
}

/** Adds up the chip-seconds of each state. It reads the caches alone, and so sends no request. */
export class ChipAccounting {
  private readonly ledgers: Ledger[] = [];
  private accruedAt = 0;
  private leading = false;
  /** Set while a change has not been counted yet. */
  private cancelRecount?: () => void;

  constructor(
    private readonly instruments: Instruments,
    private readonly view: ClusterView,
    private readonly clock: Clock,
  ) {
    const byQueue: Ledger = this.addLedger(
      'slicegate_chip_seconds_total',
      'Chip-seconds by state and, where a job holds the chips, by ClusterQueue.',
      ['state', 'cluster_queue'],
      ({ state, workload }) => {
        const queue = workload?.status?.admission?.clusterQueue;
        return { state, cluster_queue: queue ? nameQueue(queue) : '' };
      },
    );
    const nameQueue = boundedLabel(byQueue, 'cluster_queue', MOST_QUEUES_NAMED);
    for (const state of CHIP_STATES) byQueue.seconds.inc({ state, cluster_queue: '' }, 0);

    // Prometheus gives `namespace` to the pod that it scrapes, so this label has another name.
    const byNamespace: Ledger = this.addLedger(
      'slicegate_namespace_chip_seconds_total',
      'Chip-seconds that jobs held, by state and by their namespace.',
      ['state', 'workload_namespace'],
      ({ state, workload }) =>
        workload && { state, workload_namespace: nameNamespace(workload.metadata.namespace ?? '') },
    );
    const nameNamespace = boundedLabel(byNamespace, 'workload_namespace', MOST_NAMESPACES_NAMED);

    const stranded = this.addLedger(
      'slicegate_stranded_chip_seconds_total',
      'Free and idle chip-seconds in cubes of which a job had a part.',
      [],
      ({ isStranded }) => (isStranded ? {} : undefined),
    );

    instruments.gauges(
      'slicegate_chips',
      'The chips that are in each state now.',
      ['state', 'cluster_queue'],
      () => this.chipsIn(byQueue),
    );
    instruments.gauge(
      'slicegate_stranded_chips',
      'Free and idle chips in cubes of which a job has a part.',
      () => this.chipsIn(stranded)[0]?.[1] ?? 0,
    );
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

  private addLedger(
    name: string,
    help: string,
    labelNames: string[],
    labelsOf: Ledger['labelsOf'],
  ): Ledger {
    const registers = [this.instruments.registry];
    const seconds = new Counter({
      name,
      help,
      labelNames,
      registers,
      collect: () => this.catchUp(),
    });
    const ledger = { seconds, labelsOf, chips: [] };
    this.ledgers.push(ledger);
    return ledger;
  }

  private chipsIn(ledger: Ledger): Sample[] {
    this.catchUp();
    return ledger.chips;
  }

  private catchUp(): void {
    if (this.cancelRecount) this.recount();
    else this.accrue();
  }

  private accrue(): void {
    const now = this.clock.now();
    const elapsed = Math.max(0, now - this.accruedAt) / 1000;
    this.accruedAt = now;
    for (const { seconds, chips } of this.ledgers)
      for (const [labels, count] of chips) seconds.inc(labels, count * elapsed);
  }

  private recount(): void {
    this.cancelRecount?.();
    this.cancelRecount = undefined;
    this.accrue();
    // Neighbouring Nodes mostly have the same use, and then share one look-up of its labels.
    const runs: [ChipUse, number][] = [];
    if (this.leading)
      countChips(this.view, (use, chips) => {
        const last = runs.at(-1);
        if (last && isSameUse(last[0], use)) last[1] += chips;
        else runs.push([use, chips]);
      });
    for (const ledger of this.ledgers) {
      const samples = new Map<string, Sample>();
      for (const [use, chips] of runs) {
        const labels = ledger.labelsOf(use);
        const key = Object.values(labels ?? {}).join();
        if (labels) samples.set(key, [labels, (samples.get(key)?.[1] ?? 0) + chips]);
      }
      ledger.chips = [...samples.values()];
    }
  }
}

function isSameUse(a: ChipUse, b: ChipUse): boolean {
  return a.state === b.state && a.workload === b.workload && a.isStranded === b.isStranded;
}

/** Gives the first `most` names that it sees as they are, and one shared value for the rest. */
function boundedLabel({ seconds }: Ledger, label: string, most: number): (name: string) => string {
  const named = new Set<string>();
  return (name) => {
    const value = named.has(name) || named.size < most ? name : OTHER;
    // A series that begins above 0 would hide its first chip-seconds from `increase`.
    if (!named.has(value))
      for (const state of JOB_STATES) seconds.inc({ state, [label]: value }, 0);
    named.add(value);
    return value;
  };
}
