import type { Policy } from '../../../config/policy.js';
import { type Demands, fillFinding, readDemands } from '../../../workload/demands.js';
import { type Borrower, borrowersOf } from '../borrowed.js';
import { type UnfitNode, unfitNodes } from '../node-fitness.js';
import { type Progress, progressOf } from '../progress.js';
import type { WorkloadSnapshot } from '../snapshot.js';
import { type WantedSlices, wantedSlices } from '../wanted.js';

export interface Assessment extends Demands, WantedSlices {
  /** It is empty unless every pod set is placed on whole partitions. */
  progress: Progress[];
  /** Nodes that are NotReady, and may yet come back in time. */
  notReady: UnfitNode[];
  /** Pod sets that were placed on Slices of ours, and would use only part of one. */
  partialBorrowers: Borrower[];
}

/** What a reserved Workload wants, against what exists. */
export function assess(snapshot: WorkloadSnapshot, policy: Policy): Assessment {
  const { workload, cluster, now } = snapshot;
  const read = readDemands(workload, policy);
  const findings = [
    ...read.findings,
    ...read.demands.flatMap((demand) => fillFinding(workload, demand) ?? []),
  ];
  const borrowers = borrowersOf(snapshot);
  const partialBorrowers = borrowers.filter(
    ({ demand }) =>
      fillFinding(workload, demand) ??
      wantedSlices(workload, [demand], cluster).notWhole.length > 0,
  );
  const demands = [
    ...read.demands,
    ...borrowers.filter((one) => !partialBorrowers.includes(one)).map(({ demand }) => demand),
  ];

  const slices = wantedSlices(workload, findings.length > 0 ? [] : demands, cluster);
  if (workload.malformed) slices.unplaced.push(`The Workload is malformed: ${workload.malformed}`);
  const isComplete = slices.notWhole.length === 0 && slices.unplaced.length === 0;
  // Forming may restart a node's device plugin, so its chips are judged only once pods wait for them.
  const unfit = unfitNodes(snapshot, slices.wanted).filter(({ cause }) => cause !== 'chips');
  return {
    ...read,
    ...slices,
    demands,
    findings,
    partialBorrowers,
    broken:
      slices.broken.length > 0
        ? slices.broken
        : unfit.filter(({ countsFrom }) => now >= countsFrom),
    notReady: unfit.filter(({ countsFrom }) => now < countsFrom),
    progress: isComplete ? slices.wanted.map((one) => progressOf(one, snapshot, policy)) : [],
  };
}
