import { idOf } from '../../kube/types.js';
import { listSome } from '../../text/wording.js';
import type { JobKind } from '../../webhook/kinds.js';
import { QUEUED_KINDS } from '../inspect/job-kinds.js';
import { isServed } from './apis.js';
import type { Finding } from './finding.js';
import type { KueueInstallation } from './kueue-installation.js';
import { namesOf, type Setup } from './setup.js';

/** The release that the whole-stack suite runs. */
const RECOMMENDED_VERSION = 'v0.19.2';
const PREFERRED_AFFINITY_GATE = 'TASRespectNodeAffinityPreferred';
const PREFERRED_AFFINITY_SINCE = 'v0.18.0';

function isOlderThan({ version }: KueueInstallation, other: string): boolean {
  return version !== null && version.localeCompare(other, 'en', { numeric: true }) < 0;
}

/** Says what Kueue's settings cost. docs/kueue-settings.md gives the reasons at length. */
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
  if (setup.policy.reuseSlices && gates[PREFERRED_AFFINITY_GATE] !== true) {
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
    ...(kueue.configMap
      ? inConfiguration(kueue, change, setup)
      : inDeployment(kueue, `${change} in a file that Kueue's --config names`, setup)),
  };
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
