import { isDeepStrictEqual } from 'node:util';
import { withActive } from '../../admission/reconcilers/admission-check.js';
import { SOURCES } from '../../admission/observe/caches.js';
import { podsUsing } from '../../admission/decide/occupancy.js';
import { sameReport, storedReport, withMetadata } from '../../admission/decide/annotations.js';
import { contestedAt, withContest } from '../../admission/decide/waiting/rivals.js';
import { isPriorityRaised, withPriority } from '../../admission/decide/running/queue-position.js';
import { EMPTY_RECORD, storesRecord, withRecord } from '../../admission/decide/replicas/record.js';
import { ClusterView, isOurCheck, ownerKeyOf } from '../../admission/observe/view.js';
import { withoutPolicy } from '../../admission/published-policy.js';
import { CONFIG_MAPS } from '../../admission/stored-history.js';
import { counted } from '../../text/wording.js';
import type { KubeClient } from '../../kube/client.js';
import { SetupError } from '../../kube/errors.js';
import { patchIfChanged } from '../../kube/patch.js';
import { NODES } from '../../kube/resources.js';
import { keyOf, type KubeObject, type Resource } from '../../kube/types.js';
import { isForeign, isOwnedBy } from '../../slice/ownership.js';
import { isTerminating } from '../../slice/phase.js';
import {
  hasHoldTaint,
  hasQuarantineTaint,
  markOf,
  withoutHold,
  withoutQuarantine,
} from '../../node/quarantine-marks.js';
import { type Slice, SLICES } from '../../slice/slice.js';
import { hasFinalizer, stageOf } from '../../workload/lifecycle.js';
import { LIVE_KUEUE_PODS } from '../../workload/pod.js';
import {
  ADMISSION_CHECKS,
  type AdmissionCheck,
  type Workload,
  WORKLOADS,
} from '../../workload/workload.js';
import { readHistoryConfigMap } from '../inspect/history.js';
import { byName, Reader } from '../inspect/reader.js';

export type ActionKind =
  | 'deactivate-check'
  | 'lift-quarantine'
  | 'release-hold'
  | 'delete-slice'
  | 'unmark-workload'
  | 'delete-history';

export interface Step<Action = ActionKind> {
  action: Action;
  /** A Workload's is `namespace/name`. */
  name: string;
  /** Reads the object afresh and writes under its version, so it may be repeated after a conflict. */
  take(): Promise<void>;
}

export interface Removal {
  /** In order: no new job may be placed before the rest goes, and finalizers go after Slices. */
  steps: Step[];
  keptSlices: { name: string; reason: string }[];
}

const UNINSTALLED = {
  status: 'False',
  reason: 'Uninstalled',
  message: 'slicegate was uninstalled; take this check out of every ClusterQueue',
} as const;

export async function planRemoval(api: KubeClient, namespace: string): Promise<Removal> {
  const view = await readAll(api);
  const { checks, nodes, slices, workloads } = view.stores;
  const edit = <T extends KubeObject>(
    action: ActionKind,
    resource: Resource<T>,
    change: (object: T) => T,
    subresource?: 'status',
  ): ((object: KubeObject) => Step) => {
    return ({ metadata }) => ({
      action,
      name: keyOf(metadata),
      async take() {
        const live = await api.get(resource, metadata);
        if (live) await patchIfChanged(api, resource, live, change(live), subresource);
      },
    });
  };
  const ours = slices
    .list()
    .filter((slice) => !isForeign(slice) && !isTerminating(slice))
    .sort(byName)
    .map((slice) => ({ slice, reason: whyInUse(slice, view) }));
  return {
    steps: [
      ...sorted(checks.list(), (check) => isOurCheck(check) && deactivated(check) !== check).map(
        edit('deactivate-check', ADMISSION_CHECKS, deactivated, 'status'),
      ),
      ...sorted(nodes.list(), (node) => markOf(node) !== undefined || hasQuarantineTaint(node)).map(
        edit('lift-quarantine', NODES, withoutQuarantine),
      ),
      ...sorted(nodes.list(), hasHoldTaint).map(edit('release-hold', NODES, withoutHold)),
      ...ours.flatMap(({ slice, reason }) => (reason ? [] : [deletion(api, slice)])),
      ...sorted(workloads.list(), isMarked).map(edit('unmark-workload', WORKLOADS, unmarked)),
      ...(await historyDeletion(api, namespace)),
    ],
    keptSlices: ours.flatMap(({ slice, reason }) =>
      reason ? [{ name: slice.metadata.name, reason }] : [],
    ),
  };
}

/** An object that is hidden could be the job that uses a Slice, so nothing may be. */
async function readAll(api: KubeClient): Promise<ClusterView> {
  const reader = new Reader(api);
  // A pod that Kueue does not manage can be using a Slice too.
  const everyLivePod = { fieldSelector: LIVE_KUEUE_PODS.fieldSelector };
  // A Workload is older than its Slices, so in this order none of those looks orphaned.
  const slices = await reader.load(SOURCES.slices);
  const [workloads, checks, nodes, pods] = await Promise.all([
    reader.load(SOURCES.workloads),
    reader.load(SOURCES.checks),
    reader.load(SOURCES.nodes),
    reader.load({ ...SOURCES.pods, selection: everyLivePod }),
  ]);
  const hidden = reader.gaps.filter(({ cause }) => cause !== 'not-served');
  if (hidden.length > 0) {
    throw new SetupError(
      `cannot tell what is in use, so nothing was changed. ${hidden.map(({ message }) => `${message}.`).join(' ')}`,
    );
  }
  return new ClusterView({ workloads, checks, slices, nodes, pods });
}

function sorted<T extends KubeObject>(objects: T[], isWanted: (object: T) => boolean): T[] {
  return objects.filter(isWanted).sort(byName);
}

function deactivated(check: AdmissionCheck): AdmissionCheck {
  return withoutPolicy(withActive(check, UNINSTALLED, Date.now()));
}

function isMarked(workload: Workload): boolean {
  return (
    hasFinalizer(workload) ||
    !sameReport(storedReport(workload), {}) ||
    !storesRecord(workload, EMPTY_RECORD) ||
    isPriorityRaised(workload) ||
    contestedAt(workload) !== undefined
  );
}

function unmarked(workload: Workload): Workload {
  const bare = withContest(withMetadata(workload, false, {}), undefined);
  return withPriority(withRecord(bare, EMPTY_RECORD), false);
}

function whyInUse(slice: Slice, view: ClusterView): string | undefined {
  const key = ownerKeyOf(slice);
  const owner = view.stores.workloads.get(key ?? '');
  if (owner && isOwnedBy(slice, owner.metadata) && stageOf(owner) === 'reserved')
    return `Workload ${key} uses it`;
  const pods = podsUsing(view, slice).length;
  return pods > 0 ? `its nodes run ${counted(pods, 'TPU pod')}` : undefined;
}

/** A user who may not read ConfigMaps leaves it to go with its namespace. */
async function historyDeletion(api: KubeClient, namespace: string): Promise<Step[]> {
  const id = (await readHistoryConfigMap(new Reader(api), namespace))?.metadata;
  if (!id) return [];
  const take = async (): Promise<void> => void (await api.remove(CONFIG_MAPS, id));
  return [{ action: 'delete-history', name: keyOf(id), take }];
}

function deletion(api: KubeClient, { metadata: planned }: Slice): Step {
  return {
    action: 'delete-slice',
    name: planned.name,
    async take() {
      const live = (await api.get(SLICES, planned))?.metadata;
      if (live?.uid !== planned.uid) return;
      const marksOf = ({ annotations, labels }: typeof planned): unknown => [annotations, labels];
      if (!isDeepStrictEqual(marksOf(live), marksOf(planned)))
        throw new SetupError('it changed after it was found unused');
      await api.remove(SLICES, live, { uid: live.uid, resourceVersion: live.resourceVersion });
    },
  };
}
