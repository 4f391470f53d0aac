import { SOURCES } from '../../admission/observe/caches.js';
import { keyOf } from '../../kube/types.js';
import { hostnameOf, partitionsOfNode } from '../../node/labels.js';
import { maintenanceScheduledAt } from '../../node/maintenance.js';
import type { TrimmedNode } from '../../node/trim.js';
import { healthOf, type Outage, troublesOf } from '../../node/trouble.js';
import { describeState } from '../../slice/phase.js';
import { partitionsOfSlice, type Slice } from '../../slice/slice.js';
import { printable } from '../../text/terminal.js';
import { cutToBytes } from '../../text/wording.js';
import { assignedHostnames } from '../../workload/assignment.js';
import { isAdmitted, jobOf, stageOf } from '../../workload/lifecycle.js';
import type { Gap, Reader } from '../inspect/reader.js';
import { stampOf } from '../inspect/time.js';
import {
  type CubeRow,
  cubeRow,
  type FailureRow,
  failureRows,
  type QuarantineRow,
  quarantineRows,
} from './report.js';
import type { Survey } from './survey.js';

export interface JobRow {
  workload: string;
  /** As `Kind/name`. */
  job: string | null;
  admitted: boolean;
}

export interface SliceRow {
  name: string;
  topology: string;
  state: string;
}

export interface CubeDetail extends CubeRow {
  windowSeconds: number | null;
  history: FailureRow[];
  quarantines: QuarantineRow[];
  nodes: {
    name: string;
    state: Outage | 'in-service';
    ready: boolean;
    cordoned: boolean;
    health: string | null;
    taints: string[];
    maintenanceAt: string | null;
  }[];
  slices: SliceRow[];
  jobs: JobRow[];
  gaps: Gap[];
}

const MOST_STATE_BYTES = 512;

export async function cubeDetail(reader: Reader, id: string, survey: Survey): Promise<CubeDetail> {
  const nodes = survey.cubes.get(id)!;
  const [slices, jobs] = await Promise.all([reader.load(SOURCES.slices), jobsOn(reader, nodes)]);
  return {
    ...cubeRow(id, survey),
    windowSeconds: survey.windowSeconds,
    history: failureRows(id, survey.history),
    quarantines: quarantineRows(id, survey),
    nodes: nodes.map(nodeRow),
    slices: slicesOn(nodes, slices.list()).map(sliceRow),
    jobs,
    gaps: reader.gaps,
  };
}

export function nodeRow(node: TrimmedNode): CubeDetail['nodes'][number] {
  return {
    name: node.metadata.name,
    state: troublesOf(node)[0]?.outage ?? 'in-service',
    ready: node.notReadySince === undefined,
    cordoned: node.spec?.unschedulable ?? false,
    health: healthOf(node) ?? null,
    taints: node.spec?.taints?.map(({ key, effect }) => `${key}:${effect}`) ?? [],
    maintenanceAt: stampOf(maintenanceScheduledAt(node)),
  };
}

export function slicesOn(nodes: TrimmedNode[], slices: Slice[]): Slice[] {
  const partitions = new Set(nodes.flatMap(partitionsOfNode));
  return slices.filter(({ spec }) => partitionsOfSlice(spec).some((key) => partitions.has(key)));
}

export function sliceRow(slice: Slice): SliceRow {
  return {
    name: slice.metadata.name,
    topology: slice.spec.topology,
    state: cutToBytes(printable(describeState(slice)), MOST_STATE_BYTES),
  };
}

/** The Workloads that hold quota on any of the nodes. */
export async function jobsOn(reader: Reader, nodes: TrimmedNode[]): Promise<JobRow[]> {
  const hostnames = new Set(nodes.map(hostnameOf));
  return (await reader.load(SOURCES.workloads))
    .list()
    .filter((workload) => stageOf(workload) === 'reserved')
    .filter((workload) => [...assignedHostnames(workload)].some((host) => hostnames.has(host)))
    .map((workload) => {
      const job = jobOf(workload);
      return {
        workload: keyOf(workload.metadata),
        job: job ? `${job.kind}/${job.name}` : null,
        admitted: isAdmitted(workload),
      };
    });
}
