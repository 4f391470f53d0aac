// What the Job controller and JobSet do when the pods of a Slice fail together. They crash before GKE
// marks the Slice, so no verdict of ours comes in time to save a job that gives up on them.
import { readRecovery } from '../../workload/recovery.js';
import { fieldName, type Path, valueAt } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import type { BatchJob } from '../job/layout.js';
import { asksForSlices, type JobDemand } from '../job/demands.js';
import type { Reader } from '../job/reader.js';

const DEFAULT_BACKOFF_LIMIT = 6;
/** The exit codes of a container that is stopped by SIGTERM, and by SIGKILL. */
const STOPPED_EXIT_CODES = [143, 137];
/** Those of a trainer that has lost a peer, and raises an exception or aborts. */
const CRASH_EXIT_CODES = [1, 134];
const PER_INDEX_FIX = 'set backoffLimitPerIndex to 10, with completionMode Indexed';

/** A setting that makes a Job fail, with the reason that the Job controller then gives. */
interface JobFailure {
  path: Path;
  reason: string;
  cause: string;
  fix: string;
}

/** What JobSet does about a failed Job. `obstacle` is the setting that keeps it from restarting. */
type Restart = { of: 'all' | 'one' } | { of: 'none'; obstacle?: Omit<JobFailure, 'reason'> };

function allOf(pods: number): string {
  return pods === 1 ? 'the pod' : `all ${pods} pods`;
}

/** Says when one hardware fault would end the job for good. */
export function crashWarnings(
  job: Reader,
  batch: BatchJob,
  pods: number,
  crash = `${allOf(pods)} of a Slice can crash before GKE marks it`,
): Finding[] {
  const neededLimit = restartsInPlace(job, batch.spec) ? pods + 1 : pods;
  const failure = jobFailure(job, batch.spec, neededLimit, CRASH_EXIT_CODES);
  const restart = failure && restartAfter(job, batch, failure);
  if (!failure || restart?.of !== 'none') return [];
  const { obstacle } = restart;
  const { path, fix } = obstacle ?? failure;
  const causes = [crash, failure.cause, ...(obstacle ? [obstacle.cause] : [])].join(', ');
  return [warning(path, `one hardware fault would end this job for good: ${causes}; ${fix}`)];
}

/** A coordinator such as the head of Pathways has no TPUs, but exits when it loses a Slice. */
export function coordinatorWarnings(job: Reader, demands: JobDemand[]): Finding[] {
  const isRepaired = ({ podSets }: JobDemand): boolean =>
    podSets.some(({ template }) => readRecovery(template) === 'repair');
  if (demands.some(isRepaired)) return [];
  return demands.flatMap(({ layout: { batchJob }, podSets }) => {
    if (!batchJob?.jobSetSpec || podSets.some(asksForSlices)) return [];
    const coordinator = valueAt(job.object, [
      ...batchJob.jobSetSpec,
      'coordinator',
      'replicatedJob',
    ]);
    const crash = 'the coordinator can crash when it loses a Slice';
    return coordinator === batchJob.name ? crashWarnings(job, batchJob, 1, crash) : [];
  });
}

/** A repair deletes the pods of a Slice, and each of them may have crashed already. */
export function jobRepairFindings(job: Reader, batch: BatchJob, pods: number): Finding[] {
  const failure = jobFailure(job, batch.spec, pods, STOPPED_EXIT_CODES);
  const stops = `a failure and its repair stop ${allOf(pods)} of a Slice`;
  const restart = failure && restartAfter(job, batch, failure);
  if (failure && restart?.of === 'none')
    return [error(failure.path, `${stops}, ${failure.cause}, which ends the job; ${failure.fix}`)];

  const findings = crashWarnings(job, batch, pods);
  const perIndex = [...batch.spec, 'backoffLimitPerIndex'];
  if (failure) {
    const message = `${stops}, ${failure.cause}, so JobSet restarts every replica; ${failure.fix}`;
    if (restart?.of === 'all') findings.push(warning(failure.path, message));
  } else if (job.count(perIndex) === 1) {
    const message =
      'a crash before the repair uses up this limit, and the count never resets, so a second crash or a dead host fails the job; set this to 10 or more';
    findings.push(warning(perIndex, message));
  } else if (pods > 1 && !job.has(perIndex)) {
    const message = `${stops}, and the Job controller doubles its delay for each, up to minutes; ${PER_INDEX_FIX}`;
    findings.push(warning(perIndex, message));
  }
  return findings;
}

/** Why the Job fails if the pods of a Slice each end once, with one of the exit `codes`. */
function jobFailure(
  job: Reader,
  spec: Path,
  neededLimit: number,
  codes: number[],
): JobFailure | undefined {
  const rules = job.items([...spec, 'podFailurePolicy', 'rules']);
  const matched = codes.map((code) => {
    const rule = rules.find((path) => matchesExitCode(job, path, code));
    return { code, rule, action: rule && valueAt(job.object, [...rule, 'action']) };
  });
  const fatal = matched.filter(({ action }) => action === 'FailJob' || action === 'FailIndex');
  const [first] = fatal;
  if (first?.rule) {
    return {
      path: first.rule,
      reason: first.action === 'FailJob' ? 'PodFailurePolicy' : 'FailedIndexes',
      cause: `and a rule of podFailurePolicy fails the Job on the exit code ${first.code}`,
      fix: `make this rule pass over ${fatal.map(({ code }) => code).join(' and ')}`,
    };
  }
  if (matched.every(({ action }) => action === 'Ignore')) return undefined;

  const perIndexPath = [...spec, 'backoffLimitPerIndex'];
  const perIndex = job.count(perIndexPath);
  if (perIndex === 0) {
    const cause = 'and no index may fail even once';
    return { path: perIndexPath, reason: 'FailedIndexes', cause, fix: 'set this to 10 or more' };
  }
  const path = [...spec, 'backoffLimit'];
  const limit = job.count(path, perIndex === undefined ? DEFAULT_BACKOFF_LIMIT : Infinity);
  if (limit === undefined || limit >= neededLimit) return undefined;
  return {
    path,
    reason: 'BackoffLimitExceeded',
    cause: `and ${fieldName(path)} is ${job.has(path) ? '' : 'not set, which means '}${limit}`,
    fix: perIndex === undefined ? `${PER_INDEX_FIX}, and no backoffLimit` : 'remove backoffLimit',
  };
}

/** Restarts of containers fail a Job when they reach its limit, and failed pods when they pass it. */
function restartsInPlace(job: Reader, spec: Path): boolean {
  return valueAt(job.object, [...spec, 'template', 'spec', 'restartPolicy']) !== 'Never';
}

function matchesExitCode(job: Reader, rule: Path, code: number): boolean {
  const operator = valueAt(job.object, [...rule, 'onExitCodes', 'operator']);
  const isListed = job.values([...rule, 'onExitCodes', 'values']).includes(code);
  return operator === (isListed ? 'In' : 'NotIn');
}

/** JobSet takes the first rule that matches a failed Job. With none, it restarts if it may. */
function restartAfter(
  job: Reader,
  { jobSetSpec, name }: BatchJob,
  { reason }: JobFailure,
): Restart {
  if (!jobSetSpec) return { of: 'none' };
  const policy = [...jobSetSpec, 'failurePolicy'];
  const covers = (path: Path, value: string): boolean => {
    const listed = job.values(path);
    return listed.length === 0 || listed.includes(value);
  };
  const rule = job
    .items([...policy, 'rules'])
    .find(
      (path) =>
        covers([...path, 'onJobFailureReasons'], reason) &&
        covers([...path, 'targetReplicatedJobs'], name) &&
        !job.has([...path, 'onJobFailureMessagePatterns', 0]),
    );
  const written = rule && valueAt(job.object, [...rule, 'action']);
  const action = typeof written === 'string' ? written : 'RestartJobSet';
  if (action === 'FailJobSet') return { of: 'none' };
  const path = [...policy, 'maxRestarts'];
  if (!action.endsWith('IgnoreMaxRestarts') && job.count(path, 0) === 0)
    return {
      of: 'none',
      obstacle: { path, cause: 'and JobSet may not restart', fix: 'set maxRestarts to 10 or more' },
    };
  return { of: action.startsWith('RestartJobSet') ? 'all' : 'one' };
}
