import { slicesOverlapping } from '../../admission/decide/occupancy.js';
import { DEFAULT_POLICY, type Policy } from '../../config/policy.js';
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
import { hasFinalizer, reservedAt, stageOf } from '../../workload/lifecycle.js';
import { WORKLOADS } from '../../workload/workload.js';
import { byName, lacks } from '../inspect/reader.js';
import { span } from '../inspect/time.js';
import type { Problem } from './finding.js';
import type { Setup } from './setup.js';

/** What a working controller is given to act on a deadline. */
const SLACK_MS = 60_000;
const SLOW_DELETION_MS = 10 * 60_000;
/** The timeout of GKE's guide. Where the controller's own is unknown, a shorter one would cry wolf. */
const ASSUMED_POLICY = { ...DEFAULT_POLICY, activationTimeoutMs: 60 * 60_000 };

export function* examineSlices(setup: Setup): Iterable<Problem> {
  const policy = setup.controller.options?.policy ?? ASSUMED_POLICY;
  const reported = new Set<Slice>();
  for (const slice of setup.view.stores.slices.list().sort(byName)) {
    const object = `slices.accelerator.gke.io/${slice.metadata.name}`;
    const problems = isTerminating(slice)
      ? [stuckDeleting(slice, setup)]
      : [
          overlap(slice, reported, setup),
          orphaned(slice, policy, setup) ?? stuckForming(slice, policy, setup),
        ];
    for (const problem of problems) if (problem) yield { object, ...problem };
  }
  yield* examineFinalizers(policy, setup);
}

/** `reported` keeps one clash from being found again from its other side. */
function overlap(slice: Slice, reported: Set<Slice>, { view }: Setup): Problem | undefined {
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

function orphaned(slice: Slice, policy: Policy, setup: Setup): Problem | undefined {
  const { view, reader, kubectl, now } = setup;
  const key = ownerKeyOf(slice);
  if (!key || lacks(reader.gaps, WORKLOADS)) return undefined;
  const workload = view.stores.workloads.get(key);
  const stage = workload && isOwnedBy(slice, workload.metadata) ? stageOf(workload) : 'gone';
  const draining = drainingSince(slice);
  const isDraining = draining !== undefined && now < draining + policy.drainTimeoutMs + SLACK_MS;
  if (stage === 'reserved' || isDraining) return undefined;
  const { name } = slice.metadata;
  return {
    id: 'slice-orphaned',
    message: `Slice ${name} still holds its nodes, though its Workload ${key} is ${stage}`,
    fix: 'A working controller releases it within seconds. Without one, delete it once no pod runs on its nodes',
    commands: [kubectl('delete', 'slices.accelerator.gke.io', name)],
  };
}

function stuckForming(slice: Slice, policy: Policy, setup: Setup): Problem | undefined {
  const { view, kubectl, now } = setup;
  if (isReady(slice) || isForeign(slice)) return undefined;
  const owner = view.stores.workloads.get(ownerKeyOf(slice) ?? '');
  const since = Math.max(
    timeOf(readyCondition(slice)?.lastTransitionTime) ?? createdAt(slice),
    owner ? reservedAt(owner) : 0,
  );
  const patienceMs = Math.max(policy.activationTimeoutMs, policy.unknownHealthGraceMs);
  if (now < since + patienceMs + SLACK_MS) return undefined;
  const { name } = slice.metadata;
  return {
    id: 'slice-stuck-forming',
    message: `Slice ${name} has not been ready for ${span(now - since)}, which is past the controller's timeouts. It is ${describeState(slice)}`,
    fix: 'See that the controller works, and that Kueue, whose webhook must pass each verdict, is up. Or delete the Slice',
    commands: [kubectl('delete', 'slices.accelerator.gke.io', name)],
  };
}

function stuckDeleting(slice: Slice, { kubectl, now }: Setup): Problem | undefined {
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

function* examineFinalizers(policy: Policy, { view, now }: Setup): Iterable<Problem> {
  for (const workload of view.stores.workloads.list().filter(hasFinalizer).sort(byName)) {
    const waitedMs = now - (timeOf(workload.metadata.deletionTimestamp) ?? now);
    if (waitedMs < policy.drainTimeoutMs + SLACK_MS) continue;
    yield {
      id: 'workload-stuck-deleting',
      object: `workload/${workload.metadata.name}`,
      message: `Workload ${keyOf(workload.metadata)} was deleted ${span(waitedMs)} ago, and keeps its quota behind slicegate's finalizer`,
      fix: 'Bring the controller back, or if it is gone for good, run slicegate uninstall',
    };
  }
}
