import type { Plan } from '../../admission/decide/plan.js';
import { timeOf } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import { byHandAdvice } from '../../webhook/edits/other-kinds.js';
import { hasEnded } from '../../workload/lifecycle.js';
import { isLeaderless } from '../inspect/controller.js';
import { failureBeforeEnd, isEvictionStuck, isOutOfSync } from '../inspect/dead-ends.js';
import { describeEviction } from '../inspect/evictions.js';
import {
  describeReadyPods,
  describeUnreadyPods,
  type PodCause,
  type UnreadyPods,
} from '../inspect/pods.js';
import { surveyReplicas } from '../inspect/repairs.js';
import { sentence } from '../inspect/page.js';
import {
  trueCondition,
  ownerOfWorkload,
  rejectionOf,
  type WorkloadState,
} from '../inspect/workload-state.js';
import { ago } from '../inspect/time.js';
import { withDeadHosts } from './dead-hosts.js';
import type { Next } from './explanation.js';
import { queued } from './queued.js';
import { newJob, resubmission } from './resubmission.js';
import type { NextStep, NextStepInput } from './step.js';
import { rescaled } from './stateful-set.js';

export function nextStepOf(
  state: WorkloadState,
  input: NextStepInput,
): { summary: string; next: Next } {
  const step = rescaled(input) ?? NEXT_STEPS[state](input);
  const { summary, next, commands = [] } = withDeadHosts(step, input);
  const message = [
    controllerStep(state, input),
    next.trim(),
    adviceOnEviction(input),
    adviceOnKind(state, input),
  ]
    .filter(Boolean)
    .join(' ');
  return { summary: sentence(summary), next: { message: message || 'Nothing.', commands } };
}

function adviceOnEviction({ lastEviction }: NextStepInput): string {
  return lastEviction?.reason === 'NodeFailures' && !lastEviction.recovered
    ? "slicegate doctor names Kueue's gates that prevent most evictions for a node."
    : '';
}

/** The advice that `check` gives for a kind of job that has no webhook. */
function adviceOnKind(state: WorkloadState, { workload }: NextStepInput): string {
  const owner = ownerOfWorkload(workload);
  if (!owner || state === 'running' || hasEnded(workload)) return '';
  const advice = workload.spec.podSets
    .filter(({ topologyRequest }) => !topologyRequest?.required)
    .map(({ template }) => byHandAdvice(owner.kind, template))
    .find(Boolean);
  return advice ? sentence(advice) : '';
}

function controllerStep(state: WorkloadState, { decision, snapshot }: NextStepInput): string {
  const steps = inWords(decision?.actions ?? []);
  if (isLeaderless(snapshot.controller) && (steps || state === 'pending' || state === 'running'))
    return `No controller is leading, so nothing moves: run slicegate doctor.${steps && ` A leader would ${steps}.`}`;
  return (
    steps && `slicegate will ${steps} (if that takes more than seconds, run slicegate doctor).`
  );
}

const NEXT_STEPS: Record<WorkloadState, (input: NextStepInput) => NextStep> = {
  queued,
  pending: (input) => (input.plan ? pending(input, input.plan) : unjudged('Not running', input)),
  running: (input) => (input.plan ? running(input, input.plan) : unjudgedRunning(input)),

  retrying: ({ workload, snapshot }) => {
    const entry = workload.status!.admissionChecks!.find(({ state }) => state === 'Retry')!;
    const at = workload.status?.requeueState?.requeueAt;
    const when = at && (timeOf(at) ?? 0) > snapshot.now ? ` ${ago(at, snapshot.now)}` : '';
    return {
      summary: `Not running: the check ${entry.name} asked for a Retry. ${entry.message}`,
      next: `Kueue evicts the job${when}, and then places it again.`,
    };
  },

  evicted: ({ workload, lastEviction, snapshot }) => {
    const { reason, message } = trueCondition(workload, 'Evicted')!;
    if (isEvictionStuck(workload, snapshot.view, snapshot.now)) {
      const { name, namespace = '' } = workload.metadata;
      return {
        summary: `Stuck: Kueue began to evict it (${reason}), and has not stopped its pods. This happens when a job restarts pods that Kueue has counted as finished`,
        next: "Delete the Workload. Kueue makes a new one, and the whole job runs again. To prevent this, turn Kueue's gate ReclaimablePods off.",
        commands: [snapshot.kubectl('delete', 'workload', name, '-n', namespace)],
      };
    }
    return {
      summary: lastEviction
        ? `Not running: it is being ${describeEviction(lastEviction)}`
        : `Not running: Kueue is evicting it (${reason})${message && `: ${message}`}`,
      next: 'Once its pods have stopped, Kueue puts it back in the queue.',
    };
  },

  rejected: (input) => ({
    summary: `Rejected: ${rejectionOf(input.workload)}`,
    ...resubmission(
      input,
      'It will not run by itself, and setting spec.active does not requeue it.',
    ),
  }),

  deactivated: ({ workload, snapshot }) => {
    const { name, namespace = '' } = workload.metadata;
    const patch = ['--type=merge', '-p', '{"spec":{"active":true}}'];
    return {
      summary: `Not running: it is deactivated. ${trueCondition(workload, 'Evicted')?.message ?? ''}`,
      next: 'To put it back in the queue:',
      commands: [snapshot.kubectl('patch', 'workload', name, '-n', namespace, ...patch)],
    };
  },

  finished: (input) => {
    const { reason, message } = trueCondition(input.workload, 'Finished')!;
    const summary = `Finished (${reason})${message && `: ${message}`}`;
    if (isOutOfSync(input.workload))
      return {
        summary,
        ...newJob(input, 'Its job was changed, and Kueue makes no new Workload for it.'),
      };
    const failure = failureBeforeEnd(input.workload, input.observed.own);
    if (!failure) return { summary, next: draining(input) };
    return {
      summary: `${sentence(summary)} A Slice failed just before, which is the likely cause: ${failure}`,
      next: `Submit the job again. To outlive the next failure, it must tolerate failed pods: set backoffLimit on a Job, or failurePolicy.maxRestarts on a JobSet. ${draining(input)}`.trimEnd(),
    };
  },

  deleted: (input) => ({
    summary: 'Not running: the Workload is being deleted',
    next: draining(input),
  }),
};

function dependence(unread: string[]): string {
  return `What slicegate does next depends on ${inWords(unread)}, which could not be read.`;
}

function inWords(items: string[]): string {
  return new Intl.ListFormat('en-GB').format(items);
}

function draining({ plan, observed, snapshot, unread }: NextStepInput): string {
  if (!plan) return dependence(unread);
  if (plan.wakeAt === undefined || observed.own.length === 0) return '';
  const when = ago(new Date(plan.wakeAt).toISOString(), snapshot.now);
  return `Its Slices are released when its pods have ended, ${when} at the latest.`;
}

const TIMES_OUT =
  'A wait that outlasts its deadline ends in Retry, and Kueue places the job again.';
const AFTER_THE_LABEL =
  'The check then turns Retry, and Kueue places the job again. The short wait keeps Kueue from choosing the same partition.';

/** How the wait of each rule ends, where that is more than its deadline. */
const AFTER_WAITING: Partial<Record<Plan['rule'], string>> = {
  forming: `Once every Slice is ready, the check turns Ready and Kueue starts the job. ${TIMES_OUT}`,
  'failure-unlabelled': AFTER_THE_LABEL,
  'earlier-pods':
    'Once the earlier pods have gone, the check turns Ready and Kueue starts the job. This wait does not end in Retry, since a new placement would meet the same pods.',
};

function pending(input: NextStepInput, { rule, reason, verdict }: Plan): NextStep {
  const summary = `Not running: ${reason}`;
  const others = input.workload.status?.admissionChecks?.filter(
    (entry) => entry.state !== 'Ready' && !input.observed.checks.includes(entry),
  );
  const awaited = others?.length ? listSome(others.map(({ name }) => name)) : undefined;
  switch (verdict?.state) {
    case 'Rejected':
      return { summary, ...resubmission(input, 'Kueue then deactivates the Workload.') };
    case 'Retry':
      return { summary, next: 'Kueue then evicts the job, and places it again.' };
    case 'Ready':
      return awaited
        ? {
            summary: `Not running: waiting for the check ${awaited}, which is not slicegate's. ${reason}`,
            next: 'Kueue starts the job once every check is Ready.',
          }
        : { summary: `About to start: ${reason}`, next: 'Kueue starts the job.' };
    case 'Pending':
      return {
        summary: `Not running yet: ${reason}`,
        next: AFTER_WAITING[rule] ?? TIMES_OUT,
      };
    case undefined:
      return {
        summary,
        next: 'slicegate forms no Slices for it. If it needs some, run slicegate doctor.',
      };
  }
}

/** What the user can do about the most serious cause of pods that are not ready. */
const POD_ADVICE: Record<PodCause, string> = {
  failing:
    'slicegate evicts nothing for a container that fails to start, so the job holds its chips until you fix or delete it.',
  unschedulable: 'Each pod can run only on the node that Kueue assigned to it.',
  'awaiting-node-labels': 'The pods are scheduled once GKE has labelled the nodes of their Slice.',
  gated: 'Kueue lifts the scheduling gates within seconds. If it does not, see whether it runs.',
  'not-created':
    "The job's controller creates the missing pods. If it does not, the Events say why.",
  starting: 'The job trains once its pods have started.',
};

function runningLead({ pods }: NextStepInput): string {
  if (!pods) return 'Admitted, with pods that could not be read';
  if (pods.unready.length === 0) return 'Running';
  return `Admitted, with ${describeReadyPods(pods)} (${pods.unready.map(describeUnreadyPods).join(', ')})`;
}

/** It goes by the Plan's verdict and deadline, so most rules need no words here. */
function running(input: NextStepInput, { rule, reason, verdict, deadline }: Plan): NextStep {
  const summary = `About to be stopped: ${reason}`;
  if (verdict?.state === 'Retry')
    return { summary, next: 'Kueue then evicts the job, and places it again.' };
  if (verdict?.state === 'Rejected')
    return { summary, ...resubmission(input, 'Kueue then deactivates the Workload.') };

  if (rule === 'failure-unlabelled') return { summary, next: AFTER_THE_LABEL };

  // During a repair, pods that are not ready are expected and need nothing from the user.
  const isRepairing = rule === 'repairing';
  const [worst] = isRepairing ? [] : (input.pods?.unready ?? []);
  const next = [
    isRepairing
      ? 'The job stays admitted while slicegate repairs it.'
      : worst && POD_ADVICE[worst.cause],
    isRepairing && deadline === undefined && growingBack(input),
    rule === 'pods-missing' &&
      'Another placement would not help, so slicegate leaves the job its Slices until you remove the cause or delete the job.',
    deadline !== undefined &&
      `Unless this is over by the deadline, ${!isRepairing && hasReplicaToSpare(input) ? 'slicegate repairs that replica, and the others run on' : 'the check turns Retry and Kueue places the job again'}.`,
  ].filter(Boolean);
  return {
    summary: `${runningLead(input)}: ${reason}`,
    next: next.join(' ') || 'It runs until it ends, or until Kueue or a failed Slice evicts it.',
    commands: lookAt(worst, input),
  };
}

function growingBack({ policy }: NextStepInput): string {
  const spare = policy.moveFailedSlices ? ' or a spare is free' : '';
  return `Enough replicas run, so slicegate waits as long as it takes, and each other one grows back when its hardware returns${spare}. Kueue may still end the job after waitForPodsReady.recoveryTimeout, which slicegate doctor checks.`;
}

function hasReplicaToSpare({ workload, policy }: NextStepInput): boolean {
  const counts = policy.repairTimeoutMs > 0 ? surveyReplicas(workload) : [];
  return counts.length > 0 && counts.every(({ running, least }) => running > least);
}

function lookAt(pods: UnreadyPods | undefined, { workload, snapshot }: NextStepInput): string[] {
  const { namespace = '' } = workload.metadata;
  if (pods?.cause === 'not-created')
    return [snapshot.kubectl('get', 'events', '-n', namespace, '--field-selector=type=Warning')];
  return pods?.example ? [snapshot.kubectl('describe', 'pod', pods.example, '-n', namespace)] : [];
}

/** A user who may read little more than her own pods still gets the advice on those. */
function unjudgedRunning(input: NextStepInput): NextStep {
  const { summary, next } = unjudged(runningLead(input), input);
  const [worst] = input.pods?.unready ?? [];
  return {
    summary,
    next: worst ? `${POD_ADVICE[worst.cause]} ${next}` : next,
    commands: lookAt(worst, input),
  };
}

/** When the Plan is withheld, the user gets the message that the controller last wrote. */
function unjudged(lead: string, { workload, observed, unread }: NextStepInput): NextStep {
  const entries = workload.status?.admissionChecks ?? [];
  const entry = entries.find(({ state }) => state !== 'Ready') ?? observed.checks[0] ?? entries[0];
  const said = entry && `the check ${entry.name} is ${entry.state}. ${entry.message}`;
  return {
    summary: said ? `${lead}: ${said}` : lead,
    next: dependence(unread),
  };
}
