import { SOURCES } from '../../admission/observe/caches.js';
import { keyOf } from '../../kube/types.js';
import { hostnameOf, partitionsOfNode, partitionStateOf } from '../../node/labels.js';
import { describeState } from '../../slice/phase.js';
import { CUBE } from '../../slice/shape.js';
import { partitionsOfSlice } from '../../slice/slice.js';
import { printable } from '../../text/terminal.js';
import { cutToBytes } from '../../text/wording.js';
import { assignedHostnames } from '../../workload/assignment.js';
import { isAdmitted, jobOf, stageOf } from '../../workload/lifecycle.js';
import type { Gap, Reader } from '../inspect/reader.js';
import {
  type CubeRow,
  cubeRow,
  type FailureRow,
  failureRows,
  type QuarantineRow,
  quarantineRows,
} from './report.js';
import type { CubeNode, Survey } from './survey.js';

export interface JobRow {
  workload: string;
  /** As `Kind/name`. */
  job: string | null;
  admitted: boolean;
}

export interface CubeDetail extends CubeRow {
  windowSeconds: number | null;
  history: FailureRow[];
  quarantines: QuarantineRow[];
  nodes: {
    name: string;
    ready: boolean;
    cordoned: boolean;
    health: string | null;
    taints: string[];
  }[];
  slices: { name: string; topology: string; state: string }[];
  jobs: JobRow[];
  gaps: Gap[];
}

const MOST_STATE_BYTES = 512;

export async function cubeDetail(reader: Reader, id: string, survey: Survey): Promise<CubeDetail> {
  const nodes = survey.cubes.get(id)!;
  const partitions = new Set(nodes.flatMap(partitionsOfNode));
  const [slices, jobs] = await Promise.all([reader.load(SOURCES.slices), jobsOn(reader, nodes)]);
  return {
    ...cubeRow(id, survey),
    windowSeconds: survey.windowSeconds,
    history: failureRows(id, survey.history),
    quarantines: quarantineRows(id, survey),
    nodes: nodes.map((node) => ({
      name: node.metadata.name,
      ready: node.notReadySince === undefined,
      cordoned: node.spec?.unschedulable ?? false,
      health: partitionStateOf(node, CUBE) ?? null,
      taints: node.spec?.taints?.map(({ key, effect }) => `${key}:${effect}`) ?? [],
    })),
    slices: slices
      .list()
      .filter(({ spec }) => partitionsOfSlice(spec).some((partition) => partitions.has(partition)))
      .map((slice) => ({
        name: slice.metadata.name,
        topology: slice.spec.topology,
        state: cutToBytes(printable(describeState(slice)), MOST_STATE_BYTES),
      })),
    jobs,
    gaps: reader.gaps,
  };
}

/** The Workloads that hold quota on any of the nodes. */
export async function jobsOn(reader: Reader, nodes: CubeNode[]): Promise<JobRow[]> {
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
