import { readRecovery, RECOVERY_ANNOTATION } from '../workload/recovery.js';
import { annotationPath, fieldName, type Path, quoted, valueAt } from './fields.js';
import { error, type Finding, warning } from './findings.js';
import type { Gang } from './gang.js';
import { annotationOf, type Member } from './members.js';
import type { Reader } from './reader.js';

const DEFAULT_BACKOFF_LIMIT = 6;
/** The exit codes of a container that is stopped by SIGTERM, and by SIGKILL. */
const STOPPED_EXIT_CODES = [143, 137];
const LONGEST_QUICK_GRACE_SECONDS = 60;

/** What is wrong with a template's choice of recovery, given the `pods` of one Slice. */
export function recoveryFindings(member: Member, gang: Gang, job: Reader, pods: number): Finding[] {
  const optIn = annotationPath(member.path, RECOVERY_ANNOTATION);
  const written = annotationOf(member, RECOVERY_ANNOTATION);
  if (written === undefined) {
    const misplaced = job.annotationAbove(member.path, RECOVERY_ANNOTATION);
    const message = 'this annotation is not read here; move it to the pod template';
    return misplaced ? [warning(misplaced, message)] : [];
  }
  const recovery = readRecovery(member.template);
  if (!recovery)
    return [error(optIn, `${quoted(written)} is no way to recover; write repair or evict`)];
  if (recovery === 'evict') return [];
  return [...(gang.repairFindings?.(pods, optIn) ?? []), ...graceWarnings(member, job)];
}

function graceWarnings({ path }: Member, job: Reader): Finding[] {
  const grace = [...path, 'spec', 'terminationGracePeriodSeconds'];
  const seconds = job.count(grace) ?? 0;
  if (seconds <= LONGEST_QUICK_GRACE_SECONDS) return [];
  const message = `a pod that hangs on a failed Slice holds up the repair for ${seconds} s; lower this to ${LONGEST_QUICK_GRACE_SECONDS} or less`;
  return [warning(grace, message)];
}

interface BatchJob {
  spec: Path;
  name: string;
  /** The spec of the JobSet that it is part of, if any. */
  jobSetSpec?: Path;
}

/** A setting that makes a Job fail, with the reason that the Job controller then gives. */
interface JobFailure {
  path: Path;
  reason: string;
  cause: string;
  fix: string;
}

const PER_INDEX_FIX = 'set backoffLimitPerIndex to 1 or more, with completionMode Indexed';

/** The Job controller counts each deleted pod as a failed one. */
export function jobRepairFindings(job: Reader, batch: BatchJob, pods: number): Finding[] {
  const failure = jobFailure(job, batch.spec, pods);
  const deletes = `repair deletes ${pods === 1 ? 'the pod' : `all ${pods} pods`} of a Slice`;
  if (failure) {
    const { path, cause, fix, reason } = failure;
    return jobSetRestarts(job, batch, reason)
      ? [warning(path, `${deletes}, ${cause}, so JobSet restarts every replica; ${fix}`)]
      : [error(path, `${deletes}, ${cause}, which ends the job; ${fix}`)];
  }
  const perIndex = [...batch.spec, 'backoffLimitPerIndex'];
  if (pods === 1 || job.has(perIndex)) return [];
  const message = `${deletes}, and the Job controller doubles its delay for each, up to minutes; ${PER_INDEX_FIX}`;
  return [warning(perIndex, message)];
}

function jobFailure(job: Reader, spec: Path, pods: number): JobFailure | undefined {
  const rules = job.items([...spec, 'podFailurePolicy', 'rules']);
  const matched = STOPPED_EXIT_CODES.map((code) => {
    const rule = rules.find((path) => matchesExitCode(job, path, code));
    return { code, rule, action: rule && valueAt(job.object, [...rule, 'action']) };
  });
  const fatal = matched.find(({ action }) => action === 'FailJob' || action === 'FailIndex');
  if (fatal?.rule) {
    return {
      path: fatal.rule,
      reason: fatal.action === 'FailJob' ? 'PodFailurePolicy' : 'FailedIndexes',
      cause: `and this rule fails the Job on their exit code ${fatal.code}`,
      fix: `leave ${STOPPED_EXIT_CODES.join(' and ')} out of the rule`,
    };
  }
  if (matched.every(({ action }) => action === 'Ignore')) return undefined;

  const perIndexPath = [...spec, 'backoffLimitPerIndex'];
  const perIndex = job.count(perIndexPath);
  if (perIndex === 0) {
    const cause = 'and no index may fail even once';
    return { path: perIndexPath, reason: 'FailedIndexes', cause, fix: 'set this to 1 or more' };
  }
  const path = [...spec, 'backoffLimit'];
  const limit = job.count(path, perIndex === undefined ? DEFAULT_BACKOFF_LIMIT : Infinity);
  if (limit === undefined || limit >= pods) return undefined;
  return {
    path,
    reason: 'BackoffLimitExceeded',
    cause: `and ${fieldName(path)} is ${job.has(path) ? '' : 'not set, which means '}${limit}`,
    fix: perIndex === undefined ? `${PER_INDEX_FIX}, and no backoffLimit` : 'remove backoffLimit',
  };
}

function listAt(job: Reader, path: Path): unknown[] {
  return job.items(path).map((item) => valueAt(job.object, item));
}

function matchesExitCode(job: Reader, rule: Path, code: number): boolean {
  const operator = valueAt(job.object, [...rule, 'onExitCodes', 'operator']);
  const isListed = listAt(job, [...rule, 'onExitCodes', 'values']).includes(code);
  return operator === (isListed ? 'In' : 'NotIn');
}

/** JobSet takes the first rule that matches a failed Job. With none, it restarts if it may. */
function jobSetRestarts(job: Reader, { jobSetSpec, name }: BatchJob, reason: string): boolean {
  if (!jobSetSpec) return false;
  const policy = [...jobSetSpec, 'failurePolicy'];
  const covers = (path: Path, value: string): boolean => {
    const listed = listAt(job, path);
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
  const action = rule && valueAt(job.object, [...rule, 'action']);
  if (action === 'FailJobSet') return false;
  if (typeof action === 'string' && action.endsWith('IgnoreMaxRestarts')) return true;
  return job.count([...policy, 'maxRestarts'], 0) !== 0;
}
