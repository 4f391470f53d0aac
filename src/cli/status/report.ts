import { ACTIVE_CONDITION } from '../../admission/reconcilers/admission-check.js';
import type { ClusterView } from '../../admission/observe/view.js';
import { findCondition, timestamp } from '../../conditions/conditions.js';
import type { RunOptions } from '../../config/options.js';
import { NODES } from '../../kube/resources.js';
import { qualifiedName } from '../../kube/types.js';
import { PODS } from '../../workload/pod.js';
import { SLICES } from '../../slice/slice.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../../workload/workload.js';
import type { Leader } from '../inspect/controller.js';
import { findPolicy, ourChecks } from '../inspect/policy.js';
import { type Gap, hides } from '../inspect/reader.js';
import { type FleetReport, surveyFleet } from './fleet.js';
import { surveyWorkloads, type WorkloadRow } from './workloads.js';

/** The output of `status -o json`: see docs/reference/commands.md. A part that could not be read is null. */
export interface StatusReport {
  time: string;
  /** Null for all namespaces. */
  namespace: string | null;
  fleet: FleetReport | null;
  admissionChecks: { name: string; active: boolean; message: string }[] | null;
  leader: Leader;
  workloads: WorkloadRow[] | null;
  unreadable: Gap[];
}

export interface StatusSnapshot {
  view: ClusterView;
  namespace: string | undefined;
  leader: Leader;
  /** The flags of the controller's Deployment, if they were read. */
  options?: RunOptions;
  /** What is missing from the view. */
  gaps: Gap[];
}

export function statusReport(
  { view, namespace, leader, options, gaps }: StatusSnapshot,
  now: number,
): StatusReport {
  const found = findPolicy(options, view.stores.checks);
  const checks = ourChecks(view.stores.checks).map(({ metadata, status }) => {
    const active = findCondition(status?.conditions, ACTIVE_CONDITION);
    return {
      name: metadata.name,
      active: active?.status === 'True',
      message: active?.message ?? 'no controller has marked it yet',
    };
  });
  const workloads = hides(gaps, WORKLOADS) ? null : surveyWorkloads({ view, gaps, now, ...found });
  const needsPods = workloads?.some(({ state }) => state === 'running');
  return {
    time: timestamp(now),
    namespace: namespace ?? null,
    fleet: hides(gaps, NODES) ? null : surveyFleet(view.stores, !hides(gaps, SLICES)),
    admissionChecks: hides(gaps, ADMISSION_CHECKS) ? null : checks,
    leader,
    workloads,
    unreadable: gaps.filter(({ resource }) => needsPods || resource !== qualifiedName(PODS)),
  };
}
