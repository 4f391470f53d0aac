import type { Policy } from '../../../config/policy.js';
import { workloadKey } from '../../../workload/key.js';
import { isTerminating } from '../../../slice/phase.js';
import { printable } from '../../../text/terminal.js';
import { counted } from '../../../text/wording.js';
import { describeDemand } from '../../../workload/demands.js';
import { isAdmitted, jobOf } from '../../../workload/lifecycle.js';
import { cannotPullImage } from '../../../workload/pod-state.js';
import type { Pod } from '../../../workload/pod.js';
import { describeTerminating, graceEndOf } from '../dead-host.js';
import { deadlineAfter, earliest, type MissingPods } from '../plan.js';
import { isPodOf, type ReplicaPods } from '../replicas/replica-pods.js';
import { sizeOf } from '../replicas/replica.js';
import type { MatchedReplica } from '../replicas/slice-matches.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { startableSince } from './stuck-pods.js';

/** Every start lacks pods for a while, so the lack is reported only from `reportAt`. */
export interface Shortfall extends MissingPods {
  reportAt: number;
}

/** The longest lack of pods among these replicas, which hold Slices. Another placement would not help. */
export function findShortfall(
  snapshot: WorkloadSnapshot,
  policy: Policy,
  replicas: MatchedReplica[],
  pods: ReplicaPods,
): Shortfall | undefined {
  if (!isAdmitted(snapshot.workload)) return undefined;
  const hasStarted = (pod: Pod): boolean =>
    Boolean(pod.spec?.nodeName) &&
    !isTerminating(pod) &&
    !cannotPullImage(pod) &&
    pod.heldUpSince === undefined;
  const lackOf = (replica: MatchedReplica): number =>
    replica.placement.length > 0 ? sizeOf(replica) - pods.of(replica).filter(hasStarted).length : 0;
  const lacking = replicas.filter((replica) => lackOf(replica) > 0);

  const shortfalls = [...new Set(lacking.map(({ demand }) => demand))].map((demand) => {
    const own = lacking.filter((replica) => replica.demand === demand);
    const { reason, detail, since } = causeOf(snapshot, policy, own, pods);
    const count = own.reduce((sum, replica) => sum + lackOf(replica), 0);
    const startable = earliest(own.map((replica) => startableSince(snapshot, replica)))!;
    return {
      reason,
      message: `${describeDemand(demand)} lacks ${counted(count, 'pod')}: ${detail}`,
      reportAt: deadlineAfter(Math.max(since, startable), policy.podStartGraceMs),
    };
  });
  return shortfalls.sort((a, b) => a.reportAt - b.reportAt)[0];
}

function causeOf(
  snapshot: WorkloadSnapshot,
  policy: Policy,
  lacking: MatchedReplica[],
  pods: ReplicaPods,
): { reason: MissingPods['reason']; detail: string; since: number } {
  const { workload, cluster } = snapshot;
  const { demand } = lacking[0]!;
  const isMember = (pod: Pod): boolean => isPodOf(demand, pod);
  const old = cluster.terminatingPodsOf(workloadKey(workload.metadata)).filter(isMember);
  if (old.length > 0) {
    const detail = describeTerminating(old, snapshot, policy);
    return { reason: 'EarlierPod', detail, since: earliest(old.map(graceEndOf))! };
  }
  // The pods of a replica that is under repair wait for another reason.
  const own = new Set([...lacking, undefined]);
  const live = pods.live.filter((pod) => isMember(pod) && own.has(pods.replicaOf(pod)));
  for (const [reason, applies, describe] of WAITING_PODS) {
    const [pod] = live
      .filter(applies)
      .sort((a, b) => sinceOf(a) - sinceOf(b) || (a.metadata.name < b.metadata.name ? -1 : 1));
    if (pod) {
      const detail = printable(`pod ${pod.metadata.name} ${describe(pod)}`);
      return { reason, detail, since: sinceOf(pod) };
    }
  }
  const maker = printable(jobOf(workload)?.kind ?? 'job');
  const advice = maker.startsWith('Ray')
    ? 'KubeRay can miss a quick restart until its next pass; to wake it, change any annotation of the RayCluster'
    : `If that lasts, the Events of the ${maker} and its children say why, such as a ResourceQuota or a refused Job`;
  const detail = `the job's controller has not created them yet. ${advice}`;
  return { reason: 'NotCreated', detail, since: 0 };
}

function sinceOf({ heldUpSince, createdAt }: Pod): number {
  return heldUpSince ?? createdAt!;
}

const WAITING_PODS: [MissingPods['reason'], (pod: Pod) => boolean, (pod: Pod) => string][] = [
  [
    'Unschedulable',
    ({ state }) => state === 'unscheduled',
    ({ message }) => `cannot be scheduled${message ? ` (${message})` : ''}`,
  ],
  ['CannotPullImage', cannotPullImage, () => 'cannot pull its image'],
  ['Gated', ({ state }) => state === 'gated', () => 'still has a scheduling gate'],
  [
    'NotStarted',
    ({ heldUpSince }) => heldUpSince !== undefined,
    () =>
      'has its node and has not started; its Events say why, such as a missing volume or Secret, or a slow pull of its image',
  ],
];
