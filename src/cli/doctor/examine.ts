import { CONFIG_MAPS } from '../../admission/stored-history.js';
import { timestamp } from '../../conditions/conditions.js';
import { NODES } from '../../kube/resources.js';
import type { Resource } from '../../kube/types.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../../runtime/certificates/resources.js';
import { LEASES } from '../../runtime/lease.js';
import { ACCESS_REVIEWS } from '../../runtime/reviews.js';
import { SLICES } from '../../slice/slice.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../../workload/workload.js';
import { DEPLOYMENTS } from '../inspect/controller.js';
import { QUEUED_KINDS } from '../inspect/job-kinds.js';
import { sentence } from '../inspect/page.js';
import { ourChecks } from '../inspect/policy.js';
import { CLUSTER_QUEUES, FLAVORS, TOPOLOGIES } from '../inspect/queues.js';
import { type Gap, lacks } from '../inspect/reader.js';
import { type PolicyReport, policyReport } from '../inspect/slice-policy.js';
import { examineApis } from './apis.js';
import { examineChecks } from './checks.js';
import { examineController, examinePermissions } from './controller.js';
import { type Finding, SEVERITIES, type Severity } from './finding.js';
import { examineKueue } from './kueue.js';
import type { KueueInstallation } from './kueue-installation.js';
import { examineNodes } from './nodes.js';
import type { Setup } from './setup.js';
import { examineSlices } from './slices.js';
import { examineTopologies } from './topology.js';
import { examineWebhooks, SERVICES } from './webhooks.js';

export interface ReportedFinding {
  id: Finding['id'];
  severity: Severity;
  area: string;
  object: string | null;
  message: string;
  fix: string;
  commands: string[];
}

/** The output of `doctor -o json`: see docs/reference/commands.md. */
export interface DoctorReport {
  time: string;
  /** An area is not complete when it was skipped, or something that it looks at could not be read. */
  areas: { name: string; complete: boolean; skipped: string | null }[];
  findings: ReportedFinding[];
  /** Null if Kueue's Deployment was not found, or could not be read. */
  kueue: KueueInstallation | null;
  /** The policy in force under each of our AdmissionChecks. */
  policies: PolicyReport[];
  unreadable: Gap[];
}

interface Area {
  reads: Resource<unknown>[];
  /** Why the area cannot be examined at all. It is then not shown as `ok`. */
  skipped?: (setup: Setup) => string | null;
  examine: (setup: Setup) => Iterable<Finding> | Promise<Finding[]>;
}

const AREAS: Record<string, Area> = {
  APIs: { reads: [], examine: examineApis },
  Kueue: {
    reads: [DEPLOYMENTS, CONFIG_MAPS],
    skipped: ({ kueue }) => (kueue === null ? 'found no Deployment of Kueue' : null),
    examine: examineKueue,
  },
  Controller: { reads: [DEPLOYMENTS, LEASES], examine: examineController },
  Permissions: {
    reads: [DEPLOYMENTS, ACCESS_REVIEWS],
    skipped: ({ controller }) =>
      controller.options ? null : "it needs the controller's Deployment and its flags",
    examine: examinePermissions,
  },
  Queues: { reads: [ADMISSION_CHECKS, CLUSTER_QUEUES, FLAVORS, NODES], examine: examineChecks },
  Topology: {
    reads: [CLUSTER_QUEUES, FLAVORS, TOPOLOGIES, NODES, WORKLOADS],
    examine: examineTopologies,
  },
  Nodes: { reads: [NODES, CLUSTER_QUEUES, FLAVORS, TOPOLOGIES], examine: examineNodes },
  Webhooks: {
    reads: [WEBHOOK_CONFIGURATIONS, SERVICES, SECRETS, DEPLOYMENTS, ...QUEUED_KINDS],
    examine: examineWebhooks,
  },
  Slices: { reads: [SLICES, WORKLOADS, NODES], examine: examineSlices },
};

export async function examine(setup: Setup): Promise<DoctorReport> {
  const findings: ReportedFinding[] = [];
  for (const [area, { examine }] of Object.entries(AREAS)) {
    for (const { id, object = null, message, fix, commands = [] } of await examine(setup)) {
      const texts = { message: sentence(message), fix: sentence(fix) };
      findings.push({ id, severity: SEVERITIES[id], area, object, ...texts, commands });
    }
  }
  const { gaps } = setup.reader;
  return {
    time: timestamp(setup.now),
    areas: Object.entries(AREAS).map(([name, area]) => {
      const skipped = area.skipped?.(setup) ?? null;
      return { name, complete: !skipped && !area.reads.some((kind) => lacks(gaps, kind)), skipped };
    }),
    findings,
    kueue: setup.kueue ?? null,
    policies: ourChecks(setup.view.stores.checks).map(({ metadata }) => ({
      ...policyReport([metadata], setup),
      check: metadata.name,
    })),
    unreadable: gaps,
  };
}
