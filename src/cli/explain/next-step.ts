import type { Plan } from '../../admission/decide/plan.js';
import { FAILURE_CONDITION } from '../../admission/decide/status.js';
import { timeOf } from '../../conditions/conditions.js';
import { listSome } from '../../text/wording.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { fillProblem, readDemands } from '../../workload/demands.js';
import { TPU_RESOURCE } from '../../workload/pod-template.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import type { Workload } from '../../workload/workload.js';
import { isLeaderless } from '../inspect/controller.js';
import { sentence } from '../inspect/page.js';
import {
  holding,
  jobName,
  ownerOfWorkload,
  rejectionOf,
  type WorkloadState,
} from '../inspect/workload-state.js';
import { ago } from '../inspect/time.js';
import type { Decision, Next } from './explanation.js';
import type { PlannedWorkload, CommandSnapshot } from './plan.js';
import { obstacleOf, type Queues } from './quota.js';

export type NextStepInput = PlannedWorkload & {
  workload: Workload;
  decision: Decision | null;
  queues: Queues;
  scene: CommandSnapshot;
};

/** Why the job is as it is, and what happens next, by whose hand. */
interface NextStep {
  summary: string;
  next: string;
  commands?: string[];
}

export function nextStepOf(
  state: WorkloadState,
  facts: NextStepInput,
): { summary: string; next: Next } {
  const { summary, next, commands = [] } = NEXT_STEPS[state](facts);
  const message = [controllerStep(state, facts), next].filter(Boolean).join(' ');
  return { summary: sentence(summary), next: { message: message || 'Nothing.', commands } };
}

function controllerStep(state: WorkloadState, { decision, scene }: NextStepInput): string {
  const steps = inWords(decision?.actions ?? []);
  if (isLeaderless(scene.controller) && (steps || state === 'pending' || state === 'running'))
    return `No controller is leading, so nothing moves: run slicegate doctor.${steps && ` A leader would ${steps}.`}`;
  return (
    steps && `slicegate will ${steps} (if that takes more than seconds, run slicegate doctor).`
  );
}

const NEXT_STEPS: Record<WorkloadState, (facts: NextStepInput) => NextStep> = {
  queued,
  pending: (facts) => (facts.plan ? pending(facts, facts.plan) : unjudged('Not running', facts)),
  running: (facts) => (facts.plan ? running(facts.plan) : unjudged('Running', facts)),

  retrying: ({ workload, scene }) => {
    const entry = workload.status!.admissionChecks!.find(({ state }) => state === 'Retry')!;
    const at = workload.status?.requeueState?.requeueAt;
    const when = at && (timeOf(at) ?? 0) > scene.now ? ` ${ago(at, scene.now)}` : '';
    return {
      summary: `Not running: the check ${entry.name} asked for a Retry. ${entry.message}`,
      next: `Kueue evicts the job${when}, and then places it again.`,
    };
  },

  evicted: ({ workload }) => {
    const { reason, message } = holding(workload, 'Evicted')!;
    return {
      summary: `Not running: Kueue is evicting it (${reason})${message && `: ${message}`}`,
      next: 'Once its pods have stopped, Kueue puts it back in the queue.',
    };
  },

  rejected: (facts) => ({
    summary: `Rejected: ${rejectionOf(facts.workload)}`,
    ...resubmission(
      facts,
      'It will not run by itself, and setting spec.active does not requeue it.',
    ),
  }),

  deactivated: ({ workload, scene }) => {
    const { name, namespace = '' } = workload.metadata;
    const patch = ['--type=merge', '-p', '{"spec":{"active":true}}'];
    return {
      summary: `Not running: it is deactivated. ${holding(workload, 'Evicted')?.message ?? ''}`,
      next: 'To put it back in the queue:',
      commands: [scene.kubectl('patch', 'workload', name, '-n', namespace, ...patch)],
    };
  },

  finished: (facts) => {
    const { reason, message } = holding(facts.workload, 'Finished')!;
    return { summary: `Finished (${reason})${message && `: ${message}`}`, next: draining(facts) };
  },

  deleted: (facts) => ({
    summary: 'Not running: the Workload is being deleted',
    next: draining(facts),
  }),
};

function dependence(blindTo: string[]): string {
  return `What slicegate does next depends on ${inWords(blindTo)}, which could not be read.`;
}

function inWords(items: string[]): string {
  return new Intl.ListFormat('en-GB').format(items);
}

function draining({ plan, scene, blindTo }: NextStepInput): string {
  if (!plan) return dependence(blindTo);
  if (plan.wakeAt === undefined) return '';
  const when = ago(new Date(plan.wakeAt).toISOString(), scene.now);
  return `Its Slices are released when its pods have ended, ${when} at the latest.`;
}

function mistakesOf({ workload, policy }: NextStepInput): string[] {
  const { demands, mistakes } = readDemands(workload, policy);
  return [...mistakes, ...demands.flatMap((demand) => fillProblem(workload, demand) ?? [])];
}

function queued(facts: NextStepInput): NextStep {
  const { workload, queues, scene } = facts;
  const mistakes = mistakesOf(facts);
  if (mistakes.length > 0) {
    return {
      summary: `Not running, and it never will. ${listSome(mistakes, 3, '. ')}`,
      ...resubmission(facts, 'It would be Rejected as soon as Kueue reserved quota.'),
    };
  }
  const obstacle = obstacleOf(workload, queues, scene);
  if (obstacle) return { summary: `Not running: ${obstacle.cause}`, next: obstacle.fix };
  const at = workload.status?.requeueState?.requeueAt;
  const backoff =
    at && (timeOf(at) ?? 0) > scene.now ? `Kueue requeues it ${ago(at, scene.now)}. ` : '';
  return {
    summary: 'Not running: waiting for Kueue to reserve quota',
    next: `${backoff}${onceReserved(facts)}`,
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

/** A mistake in the job needs a new job. For any other cause, a new Workload is enough. */
function resubmission(facts: NextStepInput, lead: string): Omit<NextStep, 'summary'> {
  const { workload, scene, plan } = facts;
  const { name, namespace = '' } = workload.metadata;
  const owner = ownerOfWorkload(workload);
  const failure = holding(workload, FAILURE_CONDITION);
  const isMisconfigured =
    failure?.reason === 'ConfigurationFailure' && !failure.message.startsWith('Gave up');
  const needsNewJob = isMisconfigured || mistakesOf(facts).length > 0 || plan?.rule === 'no-shape';
  const deleteWorkload = scene.kubectl('delete', 'workload', name, '-n', namespace);
  if (owner && !needsNewJob) {
    return {
      next: `${lead} To resubmit it, fix the cause and delete the Workload; Kueue makes a new one.`,
      commands: [deleteWorkload],
    };
  }
  return {
    next: `${lead} To resubmit it, fix the manifest (slicegate check FILE tests it), delete the ${owner?.kind ?? 'Workload'}, and apply the manifest again.`,
    commands: [owner ? scene.kubectl('delete', jobName(owner), '-n', namespace) : deleteWorkload],
  };
}

function pending(facts: NextStepInput, { rule, reason, verdict }: Plan): NextStep {
  const summary = `Not running: ${reason}`;
  const others = facts.workload.status?.admissionChecks?.filter(
    (entry) => entry.state !== 'Ready' && !facts.subject.checks.includes(entry),
  );
  const awaited = others?.length ? listSome(others.map(({ name }) => name)) : undefined;
  switch (verdict?.state) {
    case 'Rejected':
      return { summary, ...resubmission(facts, 'Kueue then deactivates the Workload.') };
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
        next: `${rule === 'forming' ? 'Once every Slice is ready, the check turns Ready and Kueue starts the job. ' : ''}A wait that outlasts its deadline ends in Retry, and Kueue places the job again.`,
      };
    case undefined:
      return {
        summary,
        next: 'slicegate forms no Slices for it. If it needs some, run slicegate doctor.',
      };
  }
}

function running({ reason, verdict, deadline }: Plan): NextStep {
  if (verdict?.state === 'Retry') {
    return {
      summary: `About to be stopped: ${reason}`,
      next: 'Kueue then evicts the job, and places it again.',
    };
  }
  return {
    summary: `Running: ${reason}`,
    next:
      deadline === undefined
        ? 'It runs until it ends, or until Kueue or a failed Slice evicts it.'
        : 'Unless GKE reports the health of its Slices by the deadline, the check turns Retry.',
  };
}

/** The controller's last word stands in for a decision that the user cannot see the grounds of. */
function unjudged(lead: string, { workload, subject, blindTo }: NextStepInput): NextStep {
  const entries = workload.status?.admissionChecks ?? [];
  const entry = entries.find(({ state }) => state !== 'Ready') ?? subject.checks[0] ?? entries[0];
  const said = entry && `the check ${entry.name} is ${entry.state}. ${entry.message}`;
  return {
    summary: said ? `${lead}: ${said}` : lead,
    next: dependence(blindTo),
  };
}
