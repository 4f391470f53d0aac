import { keyOf, type KubeObject } from '../../kube/types.js';
import { partitionsOfNode } from '../../node/labels.js';
import { isIdle } from '../../slice/ownership.js';
import type { Slice } from '../../slice/slice.js';
import { isTerminating } from '../../slice/phase.js';
import type { Pod } from '../../workload/pod.js';
import { cannotPullImage, lacksRoom } from '../../workload/pod-state.js';
import { partitionsTakenBy } from '../decide/replicas/record.js';
import { unprobedIn } from '../decide/hardware/suspects.js';
import { nodesUnder } from '../decide/occupancy.js';
import { mayStartPods } from '../decide/verdicts.js';
import { namesSlicePolicy } from '../check-policy.js';
import type { Context } from '../context.js';
import { PRIORITY, type Wake } from '../observe/keys.js';
import { isOurCheck, ownerKeyOf } from '../observe/view.js';
import {
  onNodeChange,
  onPodLeaving,
  slicesOver,
  wakeNeighbours,
  wakeWorkloadOf,
  wakeWorkloadsOn,
} from '../observe/wake.js';
import { watchSpares } from './spare-watches.js';

/** Maps each change in the caches to the Workloads whose plan it can change. */
export function watchWorkloads(
  { view, history }: Pick<Context, 'view' | 'history'>,
  wake: Wake,
): void {
  const { workloads, checks, slices, pods } = view.stores;
  watchSpares(view, wake);
  const wakeAround = (node: KubeObject): void => {
    wakeWorkloadsOn(view, [node], wake);
    for (const slice of slicesOver(view, node)) {
      wakeOwner(slice, wake);
      // A Workload that waits to claim an idle Slice need not be placed on this very node.
      if (isIdle(slice)) wakeNeighbours(view, slice.spec, wake);
    }
  };

  workloads.onChange((before, after) => {
    wake(keyOf((after ?? before)!.metadata));
    for (const partition of after ? partitionsTakenBy(after) : [])
      wakeWorkloadsOn(view, view.nodesIn(partition), wake);
    // A repair gives up its nodes to a job that is Ready there.
    if (after && mayStartPods(after) && !(before && mayStartPods(before)))
      for (const { spec } of view.slicesOf(keyOf(after.metadata))) wakeNeighbours(view, spec, wake);
  });

  let unprobed = unprobedIn(history.current);
  history.onChange(() => {
    const before = unprobed;
    unprobed = unprobedIn(history.current);
    for (const partition of before)
      if (!unprobed.has(partition)) wakeWorkloadsOn(view, view.nodesIn(partition), wake);
  });

  checks.onChange((before, after) => {
    const { name } = (after ?? before)!.metadata;
    const hasPolicy = [before, after].some((check) => check && namesSlicePolicy(check));
    if (isOurCheck(before) === isOurCheck(after) && !hasPolicy) return;
    for (const { metadata, status } of view.involvedWorkloads())
      if (status?.admissionChecks?.some((entry) => entry.name === name)) wake(keyOf(metadata));
  });

  slices.onChange((before, after) => {
    for (const slice of [before, after]) if (slice) wakeOwner(slice, wake);
    if (before && before.spec.partitionIds.join() !== after?.spec.partitionIds.join())
      wakeNeighbours(view, before.spec, wake);
    if (after) wakeNeighbours(view, after.spec, wake);
    // A dead host's pods are left alone while a working Slice covers it, whoever owns that.
    for (const { metadata, isSilent } of before ? nodesUnder(view, before.spec) : [])
      if (isSilent) for (const pod of view.podsOn(metadata.name)) wakeWorkloadOf(pod, wake);
  });

  onNodeChange(view, (node) => {
    wakeAround(node);
    // A node's labels also tell which Slices its neighbours' partitions overlap.
    for (const partition of partitionsOfNode(node))
      wakeWorkloadsOn(view, view.nodesIn(partition), wake);
    for (const pod of view.podsOn(node.metadata.name)) wakeWorkloadOf(pod, wake);
  });

  onPodLeaving(view, (pod, node, hasLeft) => {
    if (!hasLeft) return;
    if (node) wakeAround(node);
    wakeWorkloadOf(pod, wake);
  });

  pods.onChange((before, after) => {
    const pod = (after ?? before)!;
    if (!pod.usesTpus || looksTheSame(before, after)) return;
    wakeWorkloadOf(pod, wake);
    const node = after && !before?.spec?.nodeName && view.nodeByName(after.spec?.nodeName ?? '');
    if (node) wakeWorkloadsOn(view, [node], wake);
  });
}

/** A pod's other changes, such as a container's restart, decide nothing. */
function looksTheSame(a: Pod | undefined, b: Pod | undefined): boolean {
  if (!a || !b || a.metadata.uid !== b.metadata.uid) return false;
  return (
    a.state === b.state &&
    a.heldUpSince === b.heldUpSince &&
    isTerminating(a) === isTerminating(b) &&
    cannotPullImage(a) === cannotPullImage(b) &&
    lacksRoom(a) === lacksRoom(b)
  );
}

/** A Slice can outlive its Workload, so its owner is woken whether or not that exists. */
export function wakeAllWorkloads({ view }: Pick<Context, 'view'>, wake: Wake): void {
  for (const { metadata } of view.involvedWorkloads()) wake(keyOf(metadata));
  for (const slice of view.stores.slices.list()) wakeOwner(slice, wake);
  for (const pod of view.stores.pods.list()) if (isTerminating(pod)) wakeWorkloadOf(pod, wake);
}

function wakeOwner(slice: Slice, wake: Wake): void {
  const owner = ownerKeyOf(slice);
  if (owner) wake(owner, PRIORITY.verdict);
}
