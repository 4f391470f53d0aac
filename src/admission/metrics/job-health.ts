import { findCondition, isTrue } from '../../conditions/conditions.js';
import type { Instruments, Sample } from '../../runtime/instruments.js';
import { isAdmitted, stageOf } from '../../workload/lifecycle.js';
import type { Workload } from '../../workload/workload.js';
import { DEAD_HOST_CONDITION } from '../decide/dead-host.js';
import type { MissingPods } from '../decide/plan.js';
import { replicaCounts } from '../decide/replicas/elastic.js';
import { PODS_MISSING_CONDITION } from '../decide/status.js';

/** As a record, so that a reason cannot be added to the type and be forgotten here. */
const REASONS: Record<MissingPods['reason'], true> = {
  NodeUnusable: true,
  HealthUnknown: true,
  EarlierPod: true,
  Unschedulable: true,
  CannotPullImage: true,
  Gated: true,
  NotStarted: true,
  NotCreated: true,
};

/** Counts the jobs that hold chips and cannot train on all of them. */
export function reportJobHealth(instruments: Instruments, workloads: () => Workload[]): void {
  instruments.gauges(
    'slicegate_workloads_missing_pods',
    'Workloads that hold Slices and lack pods, by the reason of their TPUSlicePodsMissing condition.',
    ['reason'],
    () => {
      const found = workloads()
        .filter((workload) => stageOf(workload) === 'reserved')
        .map(({ status }) => findCondition(status?.conditions, PODS_MISSING_CONDITION))
        .filter((condition) => condition?.status === 'True');
      return Object.keys(REASONS).map((reason): Sample => [
        { reason },
        found.filter((one) => one!.reason === reason).length,
      ]);
    },
  );
  // A label for the job would let the series grow without bound, and `status -A` names the jobs.
  const elasticJobs = (): ReturnType<typeof replicaCounts>[] =>
    workloads()
      .filter((workload) => stageOf(workload) === 'reserved' && isAdmitted(workload))
      .map((workload) => replicaCounts(workload));
  instruments.gauges(
    'slicegate_elastic_replicas',
    'The replicas of admitted jobs with min-replicas: how many run, are wanted, and must run.',
    ['state'],
    () => {
      const counts = elasticJobs().flat();
      const states = { running: 'running', wanted: 'total', minimum: 'least' } as const;
      return Object.entries(states).map(([state, field]): Sample => [
        { state },
        counts.reduce((sum, one) => sum + one[field], 0),
      ]);
    },
  );
  instruments.gauge(
    'slicegate_workloads_short_of_replicas',
    'Admitted jobs with min-replicas that run on with fewer than all their replicas.',
    () => elasticJobs().filter((job) => job.some(({ running, total }) => running < total)).length,
  );
  instruments.gauge(
    'slicegate_workloads_stuck_on_dead_hosts',
    'Workloads with a pod on a dead host that slicegate may not remove.',
    () =>
      workloads().filter(({ status }) => isTrue(status?.conditions, DEAD_HOST_CONDITION)).length,
  );
}
