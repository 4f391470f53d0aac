import { idOf, keyOf } from '../../kube/types.js';
import { formatDuration, listSome } from '../../text/wording.js';
import type { JobKind } from '../../webhook/kinds.js';
import { hasEnded } from '../../workload/lifecycle.js';
import { MIN_REPLICAS_ANNOTATION, readMinReplicas } from '../../workload/recovery.js';
import { QUEUED_KINDS } from '../inspect/job-kinds.js';
import { isServed } from './apis.js';
import type { Finding } from './finding.js';
import { isOlderThan, type KueueInstallation } from './kueue-installation.js';
import { namesOf, policiesInForce, type Setup } from './setup.js';

/** The release that the whole-stack suite runs. */
const RECOMMENDED_VERSION = 'v0.19.2';
const PREFERRED_AFFINITY_GATE = 'TASRespectNodeAffinityPreferred';
const PREFERRED_AFFINITY_SINCE = 'v0.18.0';
const TAINTS_GATE = 'TASReplaceNodeOnNodeTaints';
const TAINTS_ON_SINCE = 'v0.17.0';
const FAIL_FAST_GATE = 'TASFailedNodeReplacementFailFast';

/** Says what Kueue's settings cost. docs/reference/kueue-settings.md gives the reasons at length. */
export function* examineKueue(setup: Setup): Iterable<Finding> {
  const { kueue } = setup;
  if (!kueue) return;
  if (isOlderThan(kueue, RECOMMENDED_VERSION)) {
    yield {
      id: 'kueue-version',
      object: `deployment/${idOf(kueue.deployment).name}`,
      message: `Kueue is ${kueue.version}, and slicegate is tested with ${RECOMMENDED_VERSION}. Older releases may not place a LeaderWorkerSet group of several cubes, and before ${PREFERRED_AFFINITY_SINCE} Kueue cannot prefer idle Slices`,
      fix: `Upgrade Kueue to ${RECOMMENDED_VERSION} or later`,
    };
  }
  if (kueue.gates) yield* examineGates(kueue, kueue.gates, setup);
  yield* examineRecoveryTimeout(kueue, setup);
  if (kueue.integrations) yield* examineIntegrations(kueue, kueue.integrations, setup);
}

function* examineGates(
  kueue: KueueInstallation,
  gates: Record<string, boolean>,
  setup: Setup,
): Iterable<Finding> {
  const set = (gate: string, value: boolean): Omit<Finding, 'id' | 'message'> =>
    kueue.gatesIn === 'configuration' && kueue.configMap
      ? inConfiguration(kueue, `Set ${gate}: ${value} under featureGates`, setup)
      : inDeployment(kueue, `Put ${gate}=${value} in Kueue's --feature-gates`, setup);

  if (gates.TopologyAwareScheduling === false) {
    yield {
      id: 'kueue-topology-off',
      message:
        "Kueue's gate TopologyAwareScheduling is off, so Kueue assigns no nodes and no Slice can be formed",
      ...set('TopologyAwareScheduling', true),
    };
  }
  if (gates.ReclaimablePods !== false) {
    yield {
      id: 'kueue-reclaimable-pods',
      message:
        "Kueue's gate ReclaimablePods is on. A job that is evicted after some of its pods have succeeded then stays queued for ever, or comes back with its replicas split across Slices. With the gate off, a job keeps its whole quota until it ends",
      ...set('ReclaimablePods', false),
    };
  }
  if (gates[TAINTS_GATE] ?? !isOlderThan(kueue, TAINTS_ON_SINCE)) {
    yield {
      id: 'kueue-node-taints',
      message: `Kueue's gate ${TAINTS_GATE} is on. Kueue then evicts a whole job when nodes of it are tainted and hold none of its live pods, as a quarantine, a hold or GKE's maintenance can bring about during a repair. With the gate off, Kueue moves no job of any kind off a tainted node`,
      ...set(TAINTS_GATE, false),
    };
  }
  if (gates[FAIL_FAST_GATE] !== false) {
    yield {
      id: 'kueue-node-fail-fast',
      message: `Kueue's gate ${FAIL_FAST_GATE} is on. When a host dies, Kueue finds no other in its partition and evicts the whole job before slicegate can repair it. With the gate off, a job without Slices whose node cannot be replaced waits for one, and keeps its quota`,
      ...set(FAIL_FAST_GATE, false),
    };
  }
  if (
    policiesInForce(setup).some(({ reuseSlices }) => reuseSlices) &&
    gates[PREFERRED_AFFINITY_GATE] !== true
  ) {
    const change = set(PREFERRED_AFFINITY_GATE, true);
    const upgrade = isOlderThan(kueue, PREFERRED_AFFINITY_SINCE)
      ? `Upgrade Kueue to ${PREFERRED_AFFINITY_SINCE} or later. `
      : '';
    yield {
      id: 'kueue-warm-reuse',
      message: `slicegate keeps idle Slices for reuse, and Kueue's gate ${PREFERRED_AFFINITY_GATE} is off. Kueue then ignores a job's preference for formed Slices, so a job lands on one only by luck`,
      ...change,
      fix: `${upgrade}${change.fix}. slicegate adds the preference under --add-preferred-node-affinity`,
    };
  }
  if (gates.ConcurrentAdmission === true) {
    const users = namesOf(
      setup.queues?.filter(({ spec }) => spec?.concurrentAdmissionPolicy) ?? [],
    );
    const used = users.length > 0 ? `. ClusterQueue ${listSome(users)} has one` : '';
    yield {
      id: 'kueue-concurrent-admission',
      message: `Kueue's gate ConcurrentAdmission is on. In a ClusterQueue with a concurrentAdmissionPolicy, a job starts without slicegate's node selector, so nothing keeps its pods waiting for GKE's node labels${used}`,
      ...set('ConcurrentAdmission', false),
    };
  }
}

/** The timeout is a safeguard for other jobs, so it is named only while there is one that it would end. */
function* examineRecoveryTimeout(kueue: KueueInstallation, setup: Setup): Iterable<Finding> {
  const elastic = setup.view.stores.workloads
    .list()
    .filter(
      (one) => !hasEnded(one) && one.spec.podSets.some((set) => readMinReplicas(set.template)),
    )
    .map(({ metadata }) => keyOf(metadata));
  if (!kueue.recoveryTimeoutSeconds || elastic.length === 0) return;
  yield {
    id: 'kueue-recovery-timeout',
    message: `Kueue's waitForPodsReady.recoveryTimeout is ${formatDuration(kueue.recoveryTimeoutSeconds * 1000)}. Kueue evicts a job that has lacked a replica for so long, whatever its ${MIN_REPLICAS_ANNOTATION} says. That would end Workload ${listSome(elastic.sort())}. Without the timeout, Kueue evicts no job of any kind for a pod that does not come back`,
    ...inConfigurationFile(kueue, 'Set recoveryTimeout: 0s under waitForPodsReady', setup),
  };
}

/** Kueue names an integration by its group and kind, except for the kinds of `apps` and `v1`. */
function integrationOf({ apiVersion, kind }: JobKind): string {
  const group = idOf(apiVersion).namespace;
  return (group && group !== 'apps' ? `${group}/${kind}` : kind).toLowerCase();
}

function* examineIntegrations(
  kueue: KueueInstallation,
  integrations: string[],
  setup: Setup,
): Iterable<Finding> {
  // Kueue turns the pod integration on by itself for the kinds that it manages through their pods.
  const impliesPods = (name: string): boolean => /^(deployment|statefulset|leaderw)/.test(name);
  const enabled = integrations.some(impliesPods) ? [...integrations, 'pod'] : integrations;
  const missing = QUEUED_KINDS.filter(
    (kind) => isServed(setup, kind.apiVersion) && !enabled.includes(integrationOf(kind)),
  );
  if (missing.length === 0) return;
  const change = `Add ${missing.map(integrationOf).join(', ')} to integrations.frameworks`;
  yield {
    id: 'kueue-integration',
    message: `Kueue does not manage ${missing.map(({ kind }) => kind).join(', ')}, so such a job gets no Workload, no quota and no Slice`,
    ...inConfigurationFile(kueue, change, setup),
  };
}

/** For a setting that has no flag. */
function inConfigurationFile(
  kueue: KueueInstallation,
  change: string,
  setup: Setup,
): Omit<Finding, 'id' | 'message'> {
  return kueue.configMap
    ? inConfiguration(kueue, change, setup)
    : inDeployment(kueue, `${change} in a file that Kueue's --config names`, setup);
}

function inDeployment(
  kueue: KueueInstallation,
  fix: string,
  { kubectl }: Setup,
): Omit<Finding, 'id' | 'message'> {
  const { namespace = '', name } = idOf(kueue.deployment);
  const object = `deployment/${name}`;
  return { object, fix, commands: [kubectl('edit', object, '-n', namespace)] };
}

function inConfiguration(
  kueue: KueueInstallation,
  change: string,
  { kubectl }: Setup,
): Omit<Finding, 'id' | 'message'> {
  const { namespace = '', name } = idOf(kueue.deployment);
  const object = `configmap/${idOf(kueue.configMap!).name}`;
  return {
    object,
    fix: `${change} in Kueue's configuration, and restart Kueue`,
    commands: [
      kubectl('edit', object, '-n', namespace),
      kubectl('rollout', 'restart', `deployment/${name}`, '-n', namespace),
    ],
  };
}
