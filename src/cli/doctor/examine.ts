import { timestamp } from '../../conditions/conditions.js';
import { NODES } from '../../kube/resources.js';
import type { Resource } from '../../kube/types.js';
import { SECRETS, WEBHOOK_CONFIGURATIONS } from '../../runtime/certificates/resources.js';
import { LEASES } from '../../runtime/lease.js';
import { ACCESS_REVIEWS } from '../../runtime/reviews.js';
import { SLICES } from '../../slice/slice.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../../workload/workload.js';
import { DEPLOYMENTS } from '../inspect/controller.js';
import { sentence } from '../inspect/page.js';
import { CLUSTER_QUEUES, FLAVORS, TOPOLOGIES } from '../inspect/queues.js';
import { type Gap, lacks } from '../inspect/reader.js';
import { examineApis } from './apis.js';
import { examineChecks } from './checks.js';
import { examineController, examinePermissions } from './controller.js';
import { type Problem, SEVERITIES } from './finding.js';
import { examineNodes } from './nodes.js';
import type { Setup } from './setup.js';
import { examineSlices } from './slices.js';
import { examineTopologies } from './topology.js';
import { examineWebhooks, SERVICES } from './webhooks.js';

export interface Finding {
  id: Problem['id'];
  severity: 'error' | 'warning';
  area: string;
  object: string | null;
  message: string;
  fix: string;
  commands: string[];
}

/** The output of `doctor -o json`: see docs/commands.md. */
export interface DoctorReport {
  time: string;
  /** An area is not complete when it was skipped, or something that it looks at could not be read. */
  areas: { name: string; complete: boolean; skipped: string | null }[];
  findings: Finding[];
  unreadable: Gap[];
}

interface Area {
  reads: Resource<unknown>[];
  /** Why there is nothing to examine, which must not read as a clean bill. */
  skipped?: (setup: Setup) => string | null;
  examine: (setup: Setup) => Iterable<Problem> | Promise<Problem[]>;
}

const AREAS: Record<string, Area> = {
  APIs: { reads: [], examine: examineApis },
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
    reads: [WEBHOOK_CONFIGURATIONS, SERVICES, SECRETS, DEPLOYMENTS],
    examine: examineWebhooks,
  },
  Slices: { reads: [SLICES, WORKLOADS, NODES], examine: examineSlices },
};

export async function examine(setup: Setup): Promise<DoctorReport> {
  const findings: Finding[] = [];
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
    unreadable: gaps,
  };
}
