import { isRunning } from '../../admission/decide/decide.js';
import { podsUsing } from '../../admission/decide/occupancy.js';
import type { Progress } from '../../admission/decide/progress.js';
import { assess } from '../../admission/decide/waiting/assessment.js';
import { ownerKeyOf } from '../../admission/observe/view.js';
import { NODES } from '../../kube/resources.js';
import { describeState, phaseOf } from '../../slice/phase.js';
import type { Slice, SliceSpec } from '../../slice/slice.js';
import { stageOf } from '../../workload/lifecycle.js';
import { PODS } from '../../workload/pod.js';
import { byName, hides } from '../inspect/reader.js';
import { useOf } from '../inspect/slice-use.js';
import type { Holder, SliceState } from './explanation.js';
import type { PlannedWorkload, CommandSnapshot } from './plan.js';

/** The Slices that a waiting Workload wants, in rank order; for any other, those that it has. */
export function slicesOf(
  { observed, policy }: PlannedWorkload,
  snapshot: CommandSnapshot,
): SliceState[] {
  const { workload, own } = observed;
  const isWaiting = stageOf(workload) === 'reserved' && !isRunning(observed);
  const progress: Progress[] = isWaiting ? assess(observed, policy).progress : [];
  const wanted = new Set(progress.map(({ slice }) => slice));
  return [
    ...progress.map(({ wanted: { name, spec }, slice, holders }): SliceState => {
      if (slice) return stateOf(slice);
      return {
        ...outlineOf(name, spec),
        phase: 'not-created',
        detail: null,
        holders: holders.toSorted(byName).map((holder) => holderOf(holder, snapshot)),
      };
    }),
    ...own
      .filter((slice) => !wanted.has(slice))
      .sort(byName)
      .map(stateOf),
  ];
}

function outlineOf(
  name: string,
  spec: SliceSpec,
): Pick<SliceState, 'name' | 'shape' | 'partitions'> {
  return { name, shape: spec.topology, partitions: spec.partitionIds };
}

function stateOf(slice: Slice): SliceState {
  return {
    ...outlineOf(slice.metadata.name, slice.spec),
    phase: phaseOf(slice),
    detail: describeState(slice),
    holders: [],
  };
}

function holderOf(slice: Slice, { view, gaps, lacksOtherPods }: CommandSnapshot): Holder {
  return {
    slice: slice.metadata.name,
    workload: ownerKeyOf(slice) ?? null,
    use: useOf(slice),
    pods:
      lacksOtherPods || hides(gaps, PODS) || hides(gaps, NODES)
        ? null
        : podsUsing(view, slice).length,
  };
}
