import { slicesOverlapping } from '../../admission/decide/occupancy.js';
import { decide } from '../../admission/decide/decide.js';
import { graceDeadline } from '../../admission/decide/idle-pool.js';
import { drainDeadline, formationDeadline } from '../../admission/decide/release.js';
import { storedDeadline } from '../../admission/decide/status.js';
import { describeHolder } from '../../admission/decide/progress.js';
import { ownerKeyOf } from '../../admission/observe/view.js';
import { timeOf } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import { keyOf } from '../../kube/types.js';
import { drainingSince, isForeign, isOwnedBy } from '../../slice/ownership.js';
import {
  createdAt,
  describeState,
  isReady,
  isTerminating,
  readyCondition,
} from '../../slice/phase.js';
import type { Slice } from '../../slice/slice.js';
import { hasFinalizer, stageOf } from '../../workload/lifecycle.js';
import { WORKLOADS } from '../../workload/workload.js';
import { byName, lacks } from '../inspect/reader.js';
import { span } from '../inspect/time.js';
import type { Finding } from './finding.js';
import { underSlicePolicy } from '../inspect/slice-policy.js';
import type { Setup } from './setup.js';

/** The time that a working controller is given to act after a deadline. */
const SLACK_MS = 60_000;
const SLOW_DELETION_MS = 10 * 60_000;

export function* examineSlices(setup: Setup): Iterable<Finding> {
  const reported = new Set<Slice>();
  for (const slice of setup.view.stores.slices.list().sort(byName)) {
    const object = `slices.accelerator.gke.io/${slice.metadata.name}`;
    const findings = isTerminating(slice)
      ? [stuckDeleting(slice, setup)]
      : [
          overlap(slice, reported, setup),
          handMade(slice, setup),
          orphaned(slice, setup) ?? stuckForming(slice, setup),
        ];
    for (const finding of findings) if (finding) yield { object, ...finding };
  }
  yield* examineFinalizers(setup);
}

/** `reported` keeps one clash from being found again from its other side. */
function overlap(slice: Slice, reported: Set<Slice>, { view }: Setup): Finding | undefined {
  reported.add(slice);
  const others = slicesOverlapping(view, slice.spec)
    .filter((other) => !reported.has(other) && !isTerminating(other))
    .sort(byName);
  if (others.length === 0) return undefined;
  const described = (one: Slice): string =>
    `${one.metadata.name} (${isForeign(one) ? 'not made by a slice controller' : describeHolder(one)}; ${readyCondition(one)?.reason ?? 'new'})`;
  return {
    id: 'slice-overlap',
    message: `Slice ${described(slice)} shares nodes with ${listSome(others.map(described), 2)}, and GKE forms only one Slice on a node`,
    fix: 'Delete the one that no job runs on. Deleting a Slice in use restarts its job',
  };
}

function handMade(slice: Slice, { policy }: Setup): Finding | undefined {
  if (!isForeign(slice) || policy.avoidHandMadeSlices) return undefined;
  return {
    id: 'slice-hand-made',
    message: `Slice ${slice.metadata.name} was not made by a slice controller. Kueue cannot see it, and may give its nodes to one queued job after another, none of which can start there`,
    fix: 'Run the controller with --avoid-hand-made-slices, or delete the Slice if nothing uses it',
  };
}

function orphaned(slice: Slice, setup: Setup): Finding | undefined {
  const { view, reader, kubectl, now } = setup;
  const key = ownerKeyOf(slice);
  if (!key || lacks(reader.gaps, WORKLOADS)) return undefined;
  const workload = view.stores.workloads.get(key);
  const stage = workload && isOwnedBy(slice, workload.metadata) ? stageOf(workload) : 'gone';
  const { policy } = underSlicePolicy(setup, workload);
  const draining = drainingSince(slice);
  const isDraining = draining !== undefined && now < drainDeadline(draining, policy) + SLACK_MS;
  if (stage === 'reserved' || isDraining) return undefined;
  const { name } = slice.metadata;
  return {
    id: 'slice-orphaned',
    message: `Slice ${name} still holds its nodes, though its Workload ${key} is ${stage}`,
    fix: 'A working controller releases it within seconds. Without one, delete it once no pod runs on its nodes',
    commands: [kubectl('delete', 'slices.accelerator.gke.io', name)],
  };
}

/** The latest time until which the controller may still wait for a Slice that is not ready. */
function lastDeadline(slice: Slice, setup: Setup): number {
  const { view, now } = setup;
  const key = ownerKeyOf(slice);
  const owner = key === undefined ? undefined : view.observe(key, now);
  const { policy } = underSlicePolicy(setup, owner?.workload);
  return Math.max(
    formationDeadline(slice, policy),
    graceDeadline(slice, policy),
    (owner && decide(owner, policy).deadline) ?? 0,
    (owner?.workload && storedDeadline(owner.workload)) ?? 0,
  );
}

function stuckForming(slice: Slice, setup: Setup): Finding | undefined {
  const { policySource, kubectl, now } = setup;
  if (isReady(slice) || isForeign(slice)) return undefined;
  if (now < lastDeadline(slice, setup) + SLACK_MS) return undefined;
  const since = timeOf(readyCondition(slice)?.lastTransitionTime) ?? createdAt(slice);
  const timeouts = `the ${policySource === 'defaults' ? 'default' : "controller's"} timeouts`;
  const { name } = slice.metadata;
  return {
    id: 'slice-stuck-forming',
    message: `Slice ${name} has not been ready for ${span(now - since)}, which is past ${timeouts}. It is ${describeState(slice)}`,
    fix: 'See that the controller works, and that Kueue, whose webhook must pass each verdict, is up. Or delete the Slice',
    commands: [kubectl('delete', 'slices.accelerator.gke.io', name)],
  };
}

function stuckDeleting(slice: Slice, { kubectl, now }: Setup): Finding | undefined {
  const { name, deletionTimestamp, finalizers = [] } = slice.metadata;
  const waitedMs = now - (timeOf(deletionTimestamp) ?? now);
  if (waitedMs < SLOW_DELETION_MS) return undefined;
  return {
    id: 'slice-stuck-deleting',
    message: `Slice ${name} was deleted ${span(waitedMs)} ago and still holds its nodes, behind the finalizer ${listSome(finalizers)}. It is ${describeState(slice)}`,
    fix: "Ask Google Cloud support. Do not remove GKE's finalizer: that leaves the hardware attached",
    commands: [kubectl('describe', 'slices.accelerator.gke.io', name)],
  };
}

function* examineFinalizers(setup: Setup): Iterable<Finding> {
  const { view, now } = setup;
  for (const workload of view.stores.workloads.list().filter(hasFinalizer).sort(byName)) {
    const deletedAt = timeOf(workload.metadata.deletionTimestamp) ?? now;
    const { policy } = underSlicePolicy(setup, workload);
    if (now < drainDeadline(deletedAt, policy) + SLACK_MS) continue;
    yield {
      id: 'workload-stuck-deleting',
      object: `workload/${workload.metadata.name}`,
      message: `Workload ${keyOf(workload.metadata)} was deleted ${span(now - deletedAt)} ago, and keeps its quota behind slicegate's finalizer`,
      fix: 'Bring the controller back, or if it is gone for good, run slicegate uninstall',
    };
  }
}
