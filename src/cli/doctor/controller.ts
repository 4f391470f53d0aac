import { FEATURE_PERMISSIONS } from '../../admission/permissions.js';
import { ACTIVE_CONDITION } from '../../admission/reconcilers/admission-check.js';
import { isOurCheck } from '../../admission/observe/view.js';
import { isTrue } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import { describePermission, missingPermissions } from '../../kube/access.js';
import { ACCESS_REVIEWS } from '../../runtime/reviews.js';
import { PODS } from '../../workload/pod.js';
import { isLeaderless } from '../inspect/controller.js';
import { ago } from '../inspect/time.js';
import { CONTAINER_NAME, DEPLOYMENT_NAME } from '../../config/installation.js';
import { permissionsFor } from '../../manager/permissions.js';
import { APPLY_DEPLOY, type Finding } from './finding.js';
import { namesOf, policiesInForce, type Setup } from './setup.js';

const OBJECT = `deployment/${DEPLOYMENT_NAME}`;

export function* examineController(setup: Setup): Iterable<Finding> {
  const { controller, kubectl, view, now } = setup;
  const { deployment, namespace, leader } = controller;
  if (deployment) yield* examineDeployment(setup);
  else if (deployment === null && leader.state !== 'held') {
    yield {
      id: 'controller-missing',
      message: `There is no Deployment ${DEPLOYMENT_NAME} in ${namespace}, and no controller is seen to hold the Lease`,
      fix: 'Install it with Helm or kubectl apply -k deploy, or pass --controller-namespace. A controller outside the cluster is seen once it runs with --leader-elect',
    };
  }

  if (!isLeaderless(controller)) return;
  const active = view.stores.checks
    .list()
    .filter((check) => isOurCheck(check) && isTrue(check.status?.conditions, ACTIVE_CONDITION));
  const lapse = leader.renewedAt
    ? `${leader.instance} last renewed the Lease ${ago(leader.renewedAt, now)}`
    : 'Nobody holds the Lease';
  const behind =
    active.length > 0
      ? `. AdmissionCheck ${listSome(namesOf(active))} still says Active=True, so Kueue reserves quota for jobs that then wait forever`
      : '';
  yield {
    id: 'lease-stale',
    message: `${lapse}, so no controller is working${behind}`,
    fix: 'Bring the controller back; its log says why it stopped. If it is gone for good, run slicegate uninstall',
    commands: deployment ? [kubectl('logs', OBJECT, '-n', namespace, '-c', CONTAINER_NAME)] : [],
  };
}

function removesDeadPods(setup: Setup): boolean {
  return policiesInForce(setup).some(({ deadHostGraceMs }) => deadHostGraceMs > 0);
}

function* examineDeployment(setup: Setup): Iterable<Finding> {
  const { controller, kubectl } = setup;
  const { deployment, namespace, options, flagError } = controller;
  const { spec, status } = deployment!;
  const { replicas = 1 } = spec;
  if (!status?.readyReplicas) {
    yield {
      id: 'controller-down',
      object: OBJECT,
      message: `The controller's Deployment has 0 of ${replicas} replicas ready`,
      fix: replicas === 0 ? 'Scale it up' : 'See why its pods do not start',
      commands: [
        replicas === 0
          ? kubectl('scale', OBJECT, '-n', namespace, '--replicas=2')
          : kubectl('describe', 'pods', '-n', namespace),
      ],
    };
  }
  const commands = [kubectl('edit', OBJECT, '-n', namespace)];
  if (flagError) {
    yield {
      id: 'controller-flags',
      object: OBJECT,
      message: `The controller would refuse its Deployment's flags: ${flagError}`,
      fix: 'Correct the arguments; slicegate run --help lists the flags',
      commands,
    };
  }
  if (options && !options.leaderElect && replicas > 1) {
    yield {
      id: 'controller-unelected',
      object: OBJECT,
      message: `The Deployment has ${replicas} replicas and no --leader-elect, so all of them write`,
      fix: 'Add --leader-elect to its arguments',
      commands,
    };
  }
  if (options && !options.webhooksOnly && !removesDeadPods(setup)) {
    yield {
      id: 'dead-host-grace-off',
      object: OBJECT,
      message:
        '--dead-host-grace is off. When a host dies, its pod stays terminating, and most jobs do not run again until you force that pod out',
      fix: 'Add --dead-host-grace=5s to its arguments. docs/tasks/dead-hosts.md states the risk',
      commands,
    };
  }
}

/** A controller outside the cluster has no ServiceAccount to ask about, and checks its own at start. */
export async function examinePermissions(setup: Setup): Promise<Finding[]> {
  const { controller, reader } = setup;
  const { deployment, namespace, options } = controller;
  if (!deployment || !options) return [];
  const account = deployment.spec.template.spec.serviceAccountName ?? 'default';
  const subject = {
    user: `system:serviceaccount:${namespace}:${account}`,
    groups: [
      'system:serviceaccounts',
      `system:serviceaccounts:${namespace}`,
      'system:authenticated',
    ],
  };
  const { required, optional } = permissionsFor(options, namespace);
  const asked = missingPermissions(reader.api, [...required, ...optional], subject);
  const missing = (await reader.attempt(asked, 'create', ACCESS_REVIEWS)) ?? [];
  const forDeadHosts = FEATURE_PERMISSIONS.filter(
    ({ resource }) => resource === PODS && removesDeadPods(setup),
  );
  const kinds = [
    { id: 'permissions-missing', among: required, effect: 'The controller does not start' },
    {
      id: 'permissions-optional',
      among: optional.filter((one) => !FEATURE_PERMISSIONS.includes(one)),
      effect: 'Verdicts are right all the same',
    },
    {
      id: 'permissions-for-dead-hosts',
      among: forDeadHosts,
      effect:
        "So --dead-host-grace, which is on, cannot remove a dead host's pods. Repair needs these rights too",
    },
    // The roles of an earlier release lack these, which is no fault of the installation.
    {
      id: 'permissions-for-features',
      among: FEATURE_PERMISSIONS.filter((one) => !forDeadHosts.includes(one)),
      effect:
        "Only repair, --dead-host-grace, --keep-queue-position, SlicePolicies and the wait for a Job's earlier pods need that",
    },
  ] as const;
  return kinds.flatMap(({ id, among, effect }) => {
    const lacking = missing.filter((one) => among.includes(one)).map(describePermission);
    if (lacking.length === 0) return [];
    const message = `ServiceAccount ${account} may not ${listSome(lacking, 6)}. ${effect}`;
    return [{ id, object: `serviceaccount/${account}`, message, fix: APPLY_DEPLOY }];
  });
}
