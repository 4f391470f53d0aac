import { nodesUnder } from '../../admission/decide/occupancy.js';
import { blamesPartition } from '../../admission/decide/unlabelled-failure.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { timeOf } from '../../conditions/conditions.js';
import type { Clock } from '../../kube/clock.js';
import { partitionsOfNode, SLICE_LABEL } from '../../node/labels.js';
import type { TrimmedNode } from '../../node/trim.js';
import { brokenShapeOf } from '../../node/trouble.js';
import { isReady, isTerminating, phaseOf } from '../../slice/phase.js';
import { parseShape } from '../../slice/shape.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { OLDEST_NEWS_MS } from './comparison.js';
import { STEPS, type Timing } from './report.js';
import { Tally } from './tally.js';

/** The steps of one Slice whose beginning was seen and whose end was not, with when each began. */
interface Course {
  form?: number;
  labels?: { since: number; awaited: Set<string> };
  dismantle?: number;
}

interface Failure {
  shape: string;
  since: number;
  partitions: string[];
}

/** A label that is later than this is counted as missed. */
const LONGEST_LABEL_WAIT_MS = 10 * 60_000;

/** Times what GKE does, by when each change arrives. Stored timestamps have whole seconds only. */
export class GkeTimings {
  private readonly tallies = new Map<string, Tally>();
  /** By the Slice's name. */
  private readonly courses = new Map<string, Course>();
  /** By each partition of the failed Slice. */
  private readonly failures = new Map<string, Failure>();

  constructor(
    private readonly view: ClusterView,
    private readonly clock: Clock,
    isSighted: () => boolean,
  ) {
    view.stores.slices.onChange((before, after) => {
      if (!isSighted()) return;
      const isSame = before?.metadata.uid === after?.metadata.uid;
      if (before && !isSame) this.onGone(before);
      if (after) this.onSlice(isSame ? before : undefined, after);
    });
    view.stores.nodes.onChange((_, after) => after && isSighted() && this.onNode(after));
  }

  /** Call it when a watch breaks, since the end of a step could then arrive late. */
  forgetOpen(): void {
    this.courses.clear();
    this.failures.clear();
  }

  report(): Timing[] {
    this.expireFailures();
    const rows = [...this.tallies].map(([key, tally]) => {
      const [step, shape] = key.split(' ') as [Timing['step'], string];
      return { step, shape, ...tally.summary() };
    });
    const chips = ({ shape }: Timing): number => parseShape(shape).shape?.chips ?? Infinity;
    return rows.sort(
      (a, b) => STEPS.indexOf(a.step) - STEPS.indexOf(b.step) || chips(a) - chips(b),
    );
  }

  private onSlice(before: Slice | undefined, slice: Slice): void {
    const now = this.clock.now();
    const { name, creationTimestamp, deletionTimestamp } = slice.metadata;
    const isRecent = (stamp?: string): boolean => now - (timeOf(stamp) ?? 0) < OLDEST_NEWS_MS;
    const course = this.courses.get(name) ?? {};
    this.courses.set(name, course);
    if (!before && isRecent(creationTimestamp)) course.form = now;
    if (before && !isTerminating(before) && isRecent(deletionTimestamp)) course.dismantle = now;
    if (before && isReady(before) && phaseOf(slice) === 'failed') this.onFailure(slice);
    if (course.form === undefined) return;

    if (phaseOf(slice) === 'failed') this.tally('form', shapeOf(slice)).miss();
    else if (isReady(slice)) {
      this.tally('form', shapeOf(slice)).add(now - course.form);
      const unlabelled = nodesUnder(this.view, slice.spec).filter(
        ({ metadata }) => metadata.labels?.[SLICE_LABEL] !== name,
      );
      const awaited = new Set(unlabelled.map(({ metadata }) => metadata.name));
      if (awaited.size > 0) course.labels = { since: now, awaited };
      else this.tally('slice-labels', shapeOf(slice)).add(0);
    } else return;
    delete course.form;
  }

  private onGone(slice: Slice): void {
    const now = this.clock.now();
    const { dismantle, labels } = this.courses.get(slice.metadata.name) ?? {};
    this.courses.delete(slice.metadata.name);
    if (dismantle !== undefined) this.tally('dismantle', shapeOf(slice)).add(now - dismantle);
    if (labels && (dismantle ?? now) - labels.since > LONGEST_LABEL_WAIT_MS)
      this.tally('slice-labels', shapeOf(slice)).miss();
  }

  private onFailure(slice: Slice): void {
    this.expireFailures();
    const shape = shapeOf(slice);
    if (nodesUnder(this.view, slice.spec).some((node) => isLabelledBroken(node, shape)))
      return this.tally('health-label', shape).add(0);
    if (!blamesPartition(slice)) return;
    const failure = { shape, since: this.clock.now(), partitions: partitionsOfSlice(slice.spec) };
    for (const partition of failure.partitions)
      if (!this.failures.has(partition)) this.failures.set(partition, failure);
  }

  private onNode(node: TrimmedNode): void {
    const now = this.clock.now();
    const name = node.metadata.labels?.[SLICE_LABEL] ?? '';
    const [course, slice] = [this.courses.get(name), this.view.sliceByName(name)];
    const { labels } = course ?? {};
    if (slice && labels?.awaited.delete(node.metadata.name) && labels.awaited.size === 0) {
      this.tally('slice-labels', shapeOf(slice)).add(now - labels.since);
      delete course!.labels;
    }
    for (const partition of partitionsOfNode(node)) {
      const failure = this.failures.get(partition);
      if (!failure || !isLabelledBroken(node, failure.shape)) continue;
      if (now - failure.since <= LONGEST_LABEL_WAIT_MS)
        this.close(failure).add(now - failure.since);
    }
  }

  private expireFailures(): void {
    for (const failure of this.failures.values())
      if (this.clock.now() - failure.since > LONGEST_LABEL_WAIT_MS) this.close(failure).miss();
  }

  private close(failure: Failure): Tally {
    for (const partition of failure.partitions)
      if (this.failures.get(partition) === failure) this.failures.delete(partition);
    return this.tally('health-label', failure.shape);
  }

  private tally(step: Timing['step'], shape: string): Tally {
    const key = `${step} ${shape}`;
    return this.tallies.get(key) ?? this.tallies.set(key, new Tally()).get(key)!;
  }
}

/** There are only a few hundred valid shapes, which bounds the tallies. */
function shapeOf({ spec }: Slice): string {
  return parseShape(spec.topology).shape?.name ?? 'other';
}

function isLabelledBroken(node: TrimmedNode, shape: string): boolean {
  return brokenShapeOf(node, parseShape(shape).shape?.partitionShape) !== undefined;
}
