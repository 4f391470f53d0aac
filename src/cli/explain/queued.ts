import { timeOf } from '../../conditions/conditions.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { listSome } from '../../text/wording.js';
import { readDemands } from '../../workload/demands.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { whyStranded } from '../inspect/dead-ends.js';
import { describeEviction } from '../inspect/evictions.js';
import { ago } from '../inspect/time.js';
import { jobName, ownerOfWorkload } from '../inspect/workload-state.js';
import { obstacleOf } from './quota.js';
import { findingsOf, resubmission } from './resubmission.js';
import type { NextStep, NextStepInput } from './step.js';

export function queued(input: NextStepInput): NextStep {
  const { workload, queues, lastEviction, snapshot } = input;
  const findings = findingsOf(input);
  if (findings.length > 0) {
    return {
      summary: `Not running, and it never will. ${listSome(findings, 3, '. ')}`,
      ...resubmission(input, 'It would be Rejected as soon as Kueue reserved quota.'),
    };
  }
  const stranded = whyStranded(workload, readDemands(workload, input.policy).demands);
  if (stranded) {
    const { namespace = '' } = workload.metadata;
    const owner = ownerOfWorkload(workload);
    return {
      summary: `Not running, and it never will. ${stranded}`,
      next: "Delete the job and submit it again, which runs all of its pods anew. To prevent this, turn Kueue's gate ReclaimablePods off: see slicegate doctor.",
      commands: owner ? [snapshot.kubectl('delete', jobName(owner), '-n', namespace)] : [],
    };
  }
  const obstacle = obstacleOf(workload, queues, snapshot);
  if (obstacle)
    return {
      summary: `Not running: ${obstacle.cause}`,
      next: obstacle.fix,
      commands: obstacle.commands,
    };
  const at = workload.status?.requeueState?.requeueAt;
  const backoff =
    at && (timeOf(at) ?? 0) > snapshot.now ? `Kueue requeues it ${ago(at, snapshot.now)}. ` : '';
  const tooLarge = input.shortages?.some(({ needed, total }) => total > 0 && needed > total)
    ? 'It would not fit even if every node were free, so it needs a smaller shape or more nodes. '
    : '';
  const evicted =
    lastEviction?.recovered === false ? `. It was ${describeEviction(lastEviction)}` : '';
  return {
    summary: `Not running: waiting for Kueue to reserve quota${evicted}`,
    next: `${backoff}${tooLarge}${onceReserved(input)}`,
  };
}

function onceReserved({ workload, policy }: NextStepInput): string {
  const { demands, shapeless } = readDemands(workload, policy);
  const reserves = 'When quota and nodes are free, Kueue reserves them';
  if (shapeless.length > 0) {
    const names = listSome(shapeless.map(({ name }) => name));
    return `Pod set ${names} uses TPUs but names no shape, so it gets no Slice, and Kueue may never place it. If it is for ${ACCELERATOR}, add the annotation ${SHAPE_ANNOTATION} to its pod template and submit the job again.`;
  }
  if (demands.length > 0) return `${reserves} and slicegate forms the Slices.`;
  return `${reserves} and starts the job. It gets no Slice, since no pod set has a ${TPU_RESOURCE} limit for ${ACCELERATOR} without selecting a slice or topology of its own.`;
}
