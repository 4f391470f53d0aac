import {
  DEAD_HOST_CONDITION,
  deadHostPods,
  freeingCommand,
} from '../../admission/decide/dead-host.js';
import { listSome } from '../../text/wording.js';
import { sentence } from '../inspect/page.js';
import { ago, stampOf } from '../inspect/time.js';
import { trueCondition } from '../inspect/workload-state.js';
import type { NextStep, NextStepInput } from './step.js';

/** The controller's messages hold the command too, but wrapped text cannot be pasted. */
const QUOTED_COMMAND = / Once you know that the host is down, run: .*--ignore-not-found/;

/** Adds the pods that a dead host keeps, which can hold up an eviction, a start or a repair. */
export function withDeadHosts(step: NextStep, input: NextStepInput): NextStep {
  const { workload, observed, policy, snapshot } = input;
  const dead = deadHostPods(observed, policy);
  if (!dead[0]) {
    // A user who may not read Nodes or Pods has only the controller's word.
    const stored = input.unread.length > 0 && trueCondition(workload, DEAD_HOST_CONDITION);
    return stored ? { ...step, next: `${step.next} ${stored.message}` } : step;
  }
  const { pod, node, dueAt, shelter } = dead[0];
  const names = listSome(
    dead.map((one) => one.pod.metadata.name),
    2,
  );
  const said = step.summary.replace(QUOTED_COMMAND, '');
  const summary =
    said.includes(`${pod.metadata.name} `) && said.includes('silent')
      ? said
      : `${sentence(said)} Node ${node.metadata.name} is silent, and cannot confirm the end of pod ${names}`;
  const obstacle =
    policy.deadHostGraceMs === 0
      ? 'To have slicegate do this by itself, set --dead-host-grace.'
      : observed.removalRefusedAt !== undefined &&
        'slicegate lacks the right to do this by itself: run slicegate doctor.';
  if (obstacle) {
    return {
      summary,
      next: `${step.next} Once you know that the host is down, and not only cut off, force its pods out with the command below. ${obstacle}`,
      commands: [
        freeingCommand(
          dead.map((one) => one.pod),
          snapshot.kubectl(),
        ),
      ],
    };
  }
  const when = shelter
    ? `once Slice ${shelter.metadata.name} has failed or is gone`
    : dueAt > snapshot.now
      ? ago(stampOf(dueAt)!, snapshot.now)
      : 'now';
  return { ...step, summary, next: `${step.next} slicegate forces that pod out ${when}.` };
}
