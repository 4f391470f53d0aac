import { timeOf } from '../../conditions/conditions.js';
import { systemClock } from '../../kube/clock.js';
import type { Store } from '../../kube/store.js';
import { keyOf, type KubeObject } from '../../kube/types.js';
import type { Instruments, Sample } from '../../runtime/instruments.js';
import { partitionIdOf } from '../../node/labels.js';
import { isForeign, isIdle, ownerOf } from '../../slice/ownership.js';
import { createdAt, isReady, isTerminating, phaseOf, readyCondition } from '../../slice/phase.js';
import { hasQuarantineMarks, quarantinedUntil } from '../../node/quarantine-marks.js';
import type { Slice } from '../../slice/slice.js';
import { assignedChips, readDemands } from '../../workload/demands.js';
import { hasEnded, isAdmitted, reservedAt, stageOf } from '../../workload/lifecycle.js';
import type { CheckEntry, Workload } from '../../workload/workload.js';
import { type Caches, eachCache } from '../observe/caches.js';
import type { NewSlice } from '../decide/plan.js';
import type { Policy } from '../../config/policy.js';
import { enforcesDeletion } from '../decide/release.js';
import { CHECK_STATES, LIFE_CYCLE_SECONDS, secondsSince } from './controller.js';
import { ChipAccounting } from './accounting.js';
import { type ClusterView, isOurCheck } from '../observe/view.js';
import { reportJobHealth } from './job-health.js';
import { WaitingChips } from './waiting-chips.js';

/** GKE's reasons are an open set, and a label's values may not be. */
const KNOWN_STATES = new Set([
  'SliceNotCreated',
  'SliceCreationFailed',
  'SliceHealthProbeFailed',
  'MMIGHealthProbeFailed',
  'ACTIVATING',
  'ACTIVE',
  'ACTIVE_DEGRADED',
  'DEACTIVATING',
  'FAILED',
  'INACTIVE',
  'INCOMPLETE',
  'UNKNOWN',
]);
const MOST_CUBES_NAMED = 100;

/** What the caches say of the fleet. A standby reports an empty one, so that sums stay right. */
export class FleetMetrics {
  private leading = false;
  private readonly waitingChips: WaitingChips;
  private readonly accounting: ChipAccounting;

  constructor(
    private readonly instruments: Instruments,
    private readonly caches: Caches,
    private readonly view: ClusterView,
    private readonly policy: Policy,
  ) {
    const chipsOf = (workload: Workload): number => this.chipsWaitingIn(workload);
    this.waitingChips = new WaitingChips(caches.workloads, chipsOf, systemClock);
    this.accounting = new ChipAccounting(instruments, view, systemClock);
    caches.checks.onChange(() => this.waitingChips.recount(view.involvedWorkloads()));
    instruments.gauge('slicegate_leader', 'Whether this replica writes.', () => +this.leading);
    instruments.gauges(
      'slicegate_cache_synced',
      'Whether a cache is filled and its watch is open.',
      ['resource'],
      () => eachCache(caches).map((cache) => [{ resource: cache.resource.plural }, +cache.synced]),
    );
    this.reportWorkloads();
    reportJobHealth(instruments, () => (this.leading ? view.involvedWorkloads() : []));
    this.reportSlices();
    this.timeSlices();
    this.reportQuarantine();
  }

  setLeading(leading: boolean): void {
    this.leading = leading;
    this.waitingChips.recount(this.view.involvedWorkloads());
    this.accounting.setLeading(leading);
  }

  /** It would go idle, not be deleted, if it were released healthy. */
  isReusable(slice: NewSlice | Slice): boolean {
    const owner = ownerOf(slice as Slice);
    const workload = owner && this.caches.workloads.get(keyOf(owner));
    return this.policy.reuseSlices && !enforcesDeletion(workload);
  }

  private reportWorkloads(): void {
    const { instruments, waitingChips } = this;
    const workloads = (): Workload[] => this.reported(this.caches.workloads);
    instruments.gauges(
      'slicegate_workloads',
      'Workloads that hold quota, by the state of our check.',
      ['state'],
      () => {
        const reserved = workloads().filter((workload) => stageOf(workload) === 'reserved');
        const states = reserved.map((workload) => this.checkOf(workload)?.state);
        return CHECK_STATES.map((state) => [{ state }, states.filter((s) => s === state).length]);
      },
    );
    instruments.gauge(
      'slicegate_longest_wait_seconds',
      'The longest that a Workload has now held quota without being Ready.',
      () =>
        highest(workloads(), (workload) =>
          this.isWaiting(workload) ? secondsSince(reservedAt(workload)) : 0,
        ),
    );
    instruments.gauge(
      'slicegate_most_failures_in_a_row',
      'The highest retryCount among Workloads that may still run.',
      () =>
        highest(workloads(), (workload) =>
          hasEnded(workload) || stageOf(workload) === 'deactivated'
            ? 0
            : this.checkOf(workload)?.retryCount,
        ),
    );
    instruments.gauge(
      'slicegate_waiting_chips',
      'Chips that are reserved for Workloads that are not yet Ready.',
      () => waitingChips.total,
    );
    instruments.accruing(
      'slicegate_waiting_chip_seconds_total',
      'Chip-seconds reserved but not yet Ready.',
      () => waitingChips.take(),
    );
  }

  private reportSlices(): void {
    const slices = (): Slice[] =>
      this.reported(this.caches.slices).filter((slice) => ownerOf(slice) ?? isIdle(slice));
    this.instruments.gauges(
      'tpu_ac_slices_status',
      'Slices by state.',
      ['status', 'is_reusable', 'in_use'],
      () =>
        slices().map((slice) => [
          {
            status: stateLabelOf(slice),
            is_reusable: String(this.isReusable(slice)),
            in_use: String(!isIdle(slice)),
          },
          1,
        ]),
    );
    this.instruments.gauge(
      'slicegate_longest_slice_deletion_seconds',
      'The longest that a Slice has now been terminating.',
      () => highest(slices(), secondsTerminating),
    );
  }

  private timeSlices(): void {
    const [forming, deleting] = [
      ['tpu_ac_slice_create_time', 'Seconds from the creation of a Slice until it is active.'],
      ['tpu_ac_slice_delete_time', 'Seconds from the deletion of a Slice until it is gone.'],
    ].map(([name, help]) => this.instruments.histogram(name!, help!, LIFE_CYCLE_SECONDS));
    this.caches.slices.onChange((before, after) => {
      if (!this.leading || !before || isForeign(before)) return;
      if (after?.metadata.uid !== before.metadata.uid)
        deleting!.observe(secondsTerminating(before));
      // An unknown health that clears is no forming.
      else if (isReady(after) && !isReady(before) && phaseOf(before) !== 'unknown')
        forming!.observe(secondsSince(createdAt(after)));
    });
  }

  private reportQuarantine(): void {
    const nodes = (): KubeObject[] => this.reported(this.caches.nodes).filter(hasQuarantineMarks);
    this.instruments.gauge(
      'slicegate_quarantined_nodes',
      'Nodes in quarantine.',
      () => nodes().length,
    );
    this.instruments.gauges(
      'slicegate_quarantined_until_timestamp_seconds',
      `When the last quarantine in a cube ends. Past ${MOST_CUBES_NAMED} cubes, the rest are "other".`,
      ['cube'],
      () => {
        const ends = new Map<string, number>();
        for (const node of nodes()) {
          const id = partitionIdOf(node, '4x4x4') ?? 'other';
          const cube = ends.has(id) || ends.size < MOST_CUBES_NAMED ? id : 'other';
          ends.set(cube, Math.max(ends.get(cube) ?? 0, quarantinedUntil(node) ?? 0));
        }
        return [...ends].map(([cube, until]): Sample => [{ cube }, until / 1000]);
      },
    );
  }

  private reported<T extends KubeObject>(store: Store<T>): T[] {
    return this.leading ? store.list() : [];
  }

  private checkOf(workload: Workload): CheckEntry | undefined {
    return workload.status?.admissionChecks?.find(({ name }) =>
      isOurCheck(this.caches.checks.get(name)),
    );
  }

  private isWaiting(workload: Workload): boolean {
    if (stageOf(workload) !== 'reserved' || isAdmitted(workload)) return false;
    return (this.checkOf(workload)?.state ?? 'Ready') !== 'Ready';
  }

  private chipsWaitingIn(workload: Workload): number {
    if (!this.leading || !this.isWaiting(workload)) return 0;
    const { demands } = readDemands(workload, this.policy);
    return demands.reduce((sum, demand) => sum + assignedChips(workload, demand), 0);
  }
}

function stateLabelOf(slice: Slice): string {
  const state = readyCondition(slice)?.reason ?? 'SliceNotCreated';
  // A terminating Slice can still read ACTIVE.
  if (isTerminating(slice)) return 'DEACTIVATING';
  return KNOWN_STATES.has(state) ? state : 'OTHER';
}

function secondsTerminating({ metadata }: Slice): number {
  return secondsSince(timeOf(metadata.deletionTimestamp) ?? Infinity);
}

function highest<T>(items: T[], valueOf: (item: T) => number | undefined): number {
  return items.reduce((most, item) => Math.max(most, Number(valueOf(item)) || 0), 0);
}
