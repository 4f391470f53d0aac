import { type WantedCondition, withOwnCondition } from '../../conditions/conditions.js';
import { SLICES } from '../../slice/slice.js';
import { type AdmissionCheck } from '../../workload/workload.js';
import { BAD_PARAMETERS, namesSlicePolicy, withSlicePolicy } from '../check-policy.js';
import { PRIORITY } from '../observe/keys.js';
import { SlicePolicies } from '../observe/slice-policies.js';
import type { Context } from '../context.js';
import { isOurCheck } from '../observe/view.js';
import { withPolicy } from '../published-policy.js';
import type { Reconciler } from './reconciler.js';

export const ACTIVE_CONDITION = 'Active';

const SERVING = {
  status: 'True',
  reason: 'Active',
  message: 'slicegate forms Slices for this check',
} as const;
const NO_SLICE_API = {
  status: 'False',
  reason: 'SliceAPIUnavailable',
  message: `The cluster does not serve Slices (${SLICES.apiVersion}); run gcloud container clusters update --enable-slice-controller`,
} as const;

/** Keeps the `Active` condition and the published policy on our AdmissionChecks. A key is a check's name. */
export const admissionCheckReconciler: Reconciler = {
  name: 'check',
  watch: ({ caches }, wake) =>
    caches.checks.onChange((_before, after) => {
      if (isOurCheck(after)) wake(after!.metadata.name);
    }),
  wakeAll: ({ caches }, wake) => {
    for (const { metadata } of caches.checks.list()) wake(metadata.name);
  },
  // The condition reports on a cache that cannot fill, so it cannot wait for the caches.
  runsUnsynced: () => true,
  start({ context, run, onEnd }) {
    const policies = new SlicePolicies(context, () => {
      for (const { metadata } of context.caches.checks.list().filter(namesSlicePolicy))
        void run(metadata.name, PRIORITY.normal);
    });
    onEnd(() => policies.stop());
    return (name) => reconcileCheck(context, policies, name);
  },
};

/** The check with this `Active` condition at its generation. It is the same object if it has it. */
export function withActive(
  check: AdmissionCheck,
  active: Pick<WantedCondition, 'status' | 'reason' | 'message'>,
  now: number,
): AdmissionCheck {
  const observedGeneration = check.metadata.generation;
  return withOwnCondition(check, { type: ACTIVE_CONDITION, ...active, observedGeneration }, now);
}

/**
 * `Active=False` halts every queue that lists the check. So it is set only when the cluster has no
 * Slice API or the check's SlicePolicy cannot be had, and never because of an outage.
 */
async function reconcileCheck(
  { caches, policy, clock, log }: Context,
  policies: SlicePolicies,
  name: string,
): Promise<undefined> {
  const check = caches.checks.get(name);
  const { status } = caches.slices.state;
  if (!check || !isOurCheck(check) || (status !== 'synced' && status !== 'not-served')) return;
  const lookup = namesSlicePolicy(check)
    ? policies.lookUp(check.spec.parameters!)
    : { found: undefined };
  if (lookup === 'unknown') return;
  const served =
    'finding' in lookup
      ? ({ status: 'False', reason: BAD_PARAMETERS, message: lookup.finding } as const)
      : SERVING;
  const active = status === 'synced' ? served : NO_SLICE_API;
  // The copy of a SlicePolicy that has gone stays, for the jobs that are running under it.
  const copied = 'found' in lookup ? withSlicePolicy(check, lookup.found, clock.now()) : check;
  const wanted = withPolicy(withActive(copied, active, clock.now()), policy, clock.now());
  if (wanted === check) return;
  await caches.checks.patch(check, wanted, 'status');
  log.info(
    { check: name, active: active.status, detail: active.message },
    'set the AdmissionCheck condition',
  );
}
