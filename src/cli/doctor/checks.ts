import { BAD_PARAMETERS } from '../../admission/check-policy.js';
import { queueObstacle } from '../../admission/decide/running/queue-position.js';
import { ACTIVE_CONDITION } from '../../admission/reconcilers/admission-check.js';
import { findCondition, isTrue } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import { ADMISSION_CHECKS, CONTROLLER_NAME } from '../../workload/workload.js';
import { ourChecks } from '../inspect/policy.js';
import { checksOf, type ClusterQueue } from '../inspect/queues.js';
import { lacks } from '../inspect/reader.js';
import type { Finding } from './finding.js';
import { flavorQuotasOf } from '../../workload/queues.js';
import { sliceFlavorsOf } from './flavors.js';
import { named, namesOf, type Setup } from './setup.js';

/** With one of these, Kueue names no nodes until every check is Ready, and ours waits for nodes. */
const DELAYING_CONTROLLERS = new Map([
  ['kueue.x-k8s.io/provisioning-request', 'ProvisioningRequest'],
  ['kueue.x-k8s.io/multikueue', 'MultiKueue'],
]);

export function* examineChecks(setup: Setup): Iterable<Finding> {
  const { view, reader, queues, kubectl } = setup;
  if (lacks(reader.gaps, ADMISSION_CHECKS)) return;
  const checks = ourChecks(view.stores.checks);
  const ours = namesOf(checks);
  if (checks.length === 0) {
    yield {
      id: 'check-missing',
      message: `No AdmissionCheck has the controllerName ${CONTROLLER_NAME}`,
      fix: 'Create one and list it in the ClusterQueue, as examples/kueue-setup.yaml does',
    };
    return;
  }
  for (const { metadata, status } of checks) {
    const active = findCondition(status?.conditions, ACTIVE_CONDITION);
    if (active?.status === 'True') continue;
    yield {
      id: 'check-inactive',
      object: `admissioncheck/${metadata.name}`,
      message: `AdmissionCheck ${metadata.name} is not Active, which halts every queue that lists it: ${active?.message ?? 'no controller has marked it yet'}`,
      fix:
        active?.reason === BAD_PARAMETERS
          ? 'The controller marks it as soon as it can read that SlicePolicy'
          : 'The controller marks it as soon as it leads and the cluster serves Slices, so see to those two',
    };
  }
  if (!queues) return;
  if (!queues.some((queue) => checksOf(queue).some((name) => ours.includes(name)))) {
    yield {
      id: 'check-unused',
      object: `admissioncheck/${ours[0]}`,
      message: `No ClusterQueue lists AdmissionCheck ${listSome(ours)}, so no job gets Slices`,
      fix: "Add it to spec.admissionChecksStrategy.admissionChecks of the TPUs' ClusterQueue",
      commands: [kubectl('get', 'clusterqueues')],
    };
  }
  for (const queue of queues) yield* examineQueue(queue, ours, setup);
}

function* examineQueue(queue: ClusterQueue, ours: string[], setup: Setup): Iterable<Finding> {
  const { name } = queue.metadata;
  const object = `clusterqueue/${name}`;
  const about = { object, commands: [setup.kubectl('edit', object)] };
  const hasOurs = (flavor?: string): boolean =>
    checksOf(queue, flavor).some((check) => ours.includes(check));
  const delayerOf = (check: string): string | undefined =>
    DELAYING_CONTROLLERS.get(setup.view.stores.checks.get(check)?.spec.controllerName ?? '');

  // On a MultiKueue manager the jobs run elsewhere, and our check belongs there.
  const isManager = checksOf(queue).some((check) => delayerOf(check) === 'MultiKueue');
  const unchecked = namesOf(sliceFlavorsOf(queue, setup)).filter((flavor) => !hasOurs(flavor));
  if (unchecked.length > 0 && !isManager) {
    yield {
      id: 'queue-without-check',
      message: `ClusterQueue ${name} admits jobs to flavor ${listSome(unchecked)} without slicegate's check, so they start on no Slice`,
      fix: `List ${ours[0]} in its spec.admissionChecksStrategy.admissionChecks, for that flavor or for all`,
      ...about,
    };
  }
  if (!hasOurs()) return;

  const flavors = flavorQuotasOf(queue.spec).map((quota) => quota.name);
  const byFlavor = (flavors.length > 0 ? flavors : [undefined])
    .filter(hasOurs)
    .map((flavor) => checksOf(queue, flavor));
  const doubled = byFlavor
    .map((checks) => ours.filter((check) => checks.includes(check)))
    .find((checks) => checks.length > 1);
  if (doubled) {
    yield {
      id: 'check-duplicate',
      message: `ClusterQueue ${name} lists the AdmissionChecks ${listSome(doubled, 8)} for one flavor, and they are all slicegate's. A Workload that carries two gets a Warning, and no more Slices`,
      fix: 'Keep one of them in this queue',
      ...about,
    };
  }
  for (const check of new Set(byFlavor.flat().filter(delayerOf))) {
    yield {
      id: 'check-deadlock',
      message: `ClusterQueue ${name} has the ${delayerOf(check)} check ${check} beside slicegate's. Kueue then names no nodes until every check is Ready, and slicegate cannot be Ready without nodes`,
      fix:
        delayerOf(check) === 'MultiKueue'
          ? "Take slicegate's check out of this queue: it belongs on the worker clusters"
          : `Take ${check} out of this queue, or keep the two checks on different flavors with onFlavors`,
      ...about,
    };
  }
  const entries = checksOf(queue)
    .filter((check) => ours.includes(check))
    .map((check) => ({ name: check }));
  const obstacle =
    setup.view.policyOf(entries, setup.policy).policy.keepQueuePosition && queueObstacle(queue);
  if (obstacle) {
    yield {
      id: 'queue-position-unkept',
      message: `--keep-queue-position can never act in this queue, because ${obstacle}. A raised priority would let a job preempt its equals`,
      fix: "Under the queue's spec.preemption, set withinClusterQueue and borrowWithinCohort.policy to Never, and reclaimWithinCohort to Never or Any. If you need that preemption, turn the option off for this queue",
      ...about,
    };
  }
  const halt = haltOf(queue, ours, setup);
  if (halt) {
    const message = `ClusterQueue ${name} reserves no quota: ${halt.cause}`;
    yield { id: 'queue-halted', message, fix: halt.fix, ...about };
  }
}

/** An inactive check of ours has a finding of its own. */
function haltOf(
  queue: ClusterQueue,
  ours: string[],
  { view, flavors }: Setup,
): { cause: string; fix: string } | undefined {
  const inactive = checksOf(queue).filter(
    (name) => !isTrue(view.stores.checks.get(name)?.status?.conditions, ACTIVE_CONDITION),
  );
  const check = inactive.find((name) => !ours.includes(name));
  if (check) {
    return view.stores.checks.get(check)
      ? {
          cause: `its AdmissionCheck ${check} is not Active`,
          fix: "Start that check's controller, or take the check out of the queue",
        }
      : {
          cause: `its AdmissionCheck ${check} does not exist`,
          fix: 'Create that check, or take it out of the queue',
        };
  }
  const flavor = flavors && flavorQuotasOf(queue.spec).find(({ name }) => !named(flavors, name));
  if (flavor) {
    return {
      cause: `its ResourceFlavor ${flavor.name} does not exist`,
      fix: 'Create that flavor, or take it out of the queue',
    };
  }
  const active = findCondition(queue.status?.conditions, ACTIVE_CONDITION);
  return active?.status === 'False' && inactive.length === 0
    ? { cause: active.message, fix: 'Remove the cause that Kueue names' }
    : undefined;
}
