import { TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR } from '../../slice/shape.js';
import { type Fields, fieldName, type Path, quoted, valueAt } from '../../webhook/job/fields.js';
import { error, type Finding, isError, sentence, warning } from '../../webhook/findings.js';
import { QUEUE_LABEL } from '../../webhook/keys.js';
import { JOB_KINDS, type JobKind } from '../../webhook/kinds.js';
import { asksForSlices, demandsOf } from '../../webhook/job/demands.js';
import { mutate, type PlannedSlices } from '../../webhook/mutate.js';
import type { WebhookOptions } from '../../config/policy.js';
import { outlineOf } from '../../webhook/registration/outline.js';
import {
  hasQueueLabel,
  isChildOfQueuedJob,
  isLeaderWorkerStatefulSet,
  isQueued,
} from '../../webhook/job/ownership.js';
import { Reader } from '../../webhook/job/reader.js';
import { requirementsOf } from '../../workload/pod-template.js';
import type { SliceRequest } from '../../workload/request.js';
import { type FoundJob, isAppWrapper, jobsIn, kindOfQueuedPods } from './jobs.js';
import type { SourceObject } from './objects.js';
import { skeleton, spellingErrors } from './spelling.js';
import { byHandFindings, shapesIn } from './unserved.js';

/** What `check` says of one object. This is the shape of `-o json`. */
export interface CheckedObject {
  file: string;
  line: number;
  kind: string;
  namespace?: string;
  name?: string;
  result: 'ok' | 'mistakes' | 'passed-over';
  /** Why it was passed over. */
  reason?: string;
  slices: {
    podSet: string;
    shape: string;
    count: number;
    chipsPerSlice: number;
    podsPerSlice: number;
  }[];
  findings: { severity: Finding['severity']; line: number; field: string; message: string }[];
  /** What `--port` changed. */
  changes?: { line: number; field: string; message: string }[];
  /** The object as the webhook would leave it, or as `--port` rewrote it. */
  manifest?: Fields;
}

const NO_SLICE_REASONS = {
  shapeless: 'its TPU pods name no shape',
  'own-slice': 'it selects a slice of its own',
  'other-accelerator': `it is for another accelerator than ${ACCELERATOR}`,
  'no-tpus': 'it uses no TPUs',
};

/** What one job comes to. Its findings have paths from the root of the object, and whole sentences. */
interface JobResult {
  findings: Finding[];
  slices: PlannedSlices[];
  /** Why it would get no Slice, if it has none. */
  reason: string;
  mutated?: Fields;
}

export function judge(file: string, source: SourceObject, options: WebhookOptions): CheckedObject {
  const object = source.value;
  const results = jobsIn(object).map((found) => judgeJob(found, object, options));
  const findings = [
    ...results.flatMap((result) => result.findings),
    ...unservedFindings(object, results.length > 0, options),
  ];
  const refused = findings.some(isError);
  const slices = (refused ? [] : results.flatMap((result) => result.slices)).map(
    ({ podSet, shape, count, podsPerSlice }) => ({
      podSet,
      shape: shape.name,
      count,
      chipsPerSlice: shape.chips,
      podsPerSlice,
    }),
  );
  const passedOver = !refused && slices.length === 0;
  return {
    file,
    line: source.lineOf([]),
    kind: object.kind,
    namespace: metadataText(object, 'namespace'),
    name: nameOf(object),
    result: refused ? 'mistakes' : passedOver ? 'passed-over' : 'ok',
    reason: passedOver ? (results[0]?.reason ?? 'not a kind of job that gets Slices') : undefined,
    slices,
    findings: findings
      .map(({ severity, path, message }) => ({
        severity,
        line: source.lineOf(path),
        field: fieldName(path),
        message,
      }))
      .sort((a, b) => a.line - b.line),
    manifest: (refused ? undefined : results[0]?.mutated) ?? object,
  };
}

function judgeJob(found: FoundJob, object: Fields, options: WebhookOptions): JobResult {
  const { kind, at, job } = found;
  const queueHolder = isAppWrapper(object) ? object : job;
  const ofPods = kindOfQueuedPods(found, options);
  const queued = isQueued(kind, queueHolder) || ofPods !== undefined;
  const reason = whyPassedOver(found, queued, options);
  if (reason) return { findings: [], slices: [], reason };

  const { findings, slices, requests, object: mutated } = mutate(ofPods ?? kind, job, options);
  const isWhole = at.length === 0;
  const ofJob = [
    ...(isWhole ? identityErrors(kind, job) : []),
    ...spellingErrors(job),
    ...(requests.length === 0 ? unreadShapes(kind, job) : []),
    ...findings,
  ];
  const wantsSlices = requests.some(({ kind }) => kind === 'slices' || kind === 'invalid');
  const unqueued = error(
    [...(queueHolder === job ? at : []), 'metadata', 'labels', QUEUE_LABEL],
    'only a queued job gets Slices; set this label to the name of a LocalQueue',
  );
  return {
    findings: [
      ...(wantsSlices && !queued ? [located([], unqueued)] : []),
      ...ofJob.map((finding) => located(at, finding)),
    ],
    slices,
    reason: whyNoSlices(requests),
    mutated: isWhole && !ofPods ? mutated : undefined,
  };
}

/** A finding of the job at `at`, as one of the whole object. */
function located(at: Path, finding: Finding): Finding {
  const within = at.length > 0 ? `in ${fieldName(at)}: ` : '';
  return { ...finding, path: [...at, ...finding.path], message: within + sentence(finding) };
}

/** A wrapper of jobs that we know cannot work as it is. Of any other kind we cannot be sure. */
function unservedFindings(
  object: SourceObject['value'],
  holdsJobs: boolean,
  options: WebhookOptions,
): Finding[] {
  if (!hasQueueLabel(object) || (holdsJobs && !isAppWrapper(object))) return [];
  return byHandFindings(object, object.kind.slice(0, 63), options).map((finding) =>
    located([], holdsJobs ? { ...finding, severity: 'error' } : finding),
  );
}

function whyPassedOver(
  { kind, at, job }: FoundJob,
  queued: boolean,
  options: WebhookOptions,
): string | undefined {
  // Such as a JobSet's Jobs in the output of `kubectl get`.
  const owner = valueAt(job, ['metadata', 'ownerReferences', 0, 'kind']);
  const isOwnedByJob = owner === 'ReplicaSet' || JOB_KINDS.some((other) => other.kind === owner);
  const isChild = isChildOfQueuedJob(kind, job) || isLeaderWorkerStatefulSet(kind, job);
  if (isChild || (isOwnedByJob && !queued)) return 'its owner is queued in its place';

  // Most objects of these kinds are no jobs at all, and their faults are not ours to report.
  const isGeneralPurpose = kind.dropsAnnotations ?? at.length > 0;
  if (isGeneralPurpose && !/googlecom(gke)?tpu/.test(skeleton(JSON.stringify(job))))
    return NO_SLICE_REASONS['no-tpus'];
  return !queued && selectsFormedSlices(kind, job, options)
    ? NO_SLICE_REASONS['own-slice']
    : undefined;
}

/** Only the nodes of a slice that is already formed have the topology label. */
function selectsFormedSlices(kind: JobKind, object: Fields, options: WebhookOptions): boolean {
  const podSets = demandsOf(kind, new Reader(object), options).flatMap((demand) => demand.podSets);
  const asking = podSets.filter(asksForSlices);
  return (
    asking.length > 0 &&
    asking.every(({ template }) =>
      requirementsOf(template.spec).some(
        ({ key, operator }) => key === TOPOLOGY_LABEL && operator === 'In',
      ),
    )
  );
}

/** Such as a shape in a TrainJob's own annotations, which its pods never get. */
function unreadShapes(kind: JobKind, job: Fields): Finding[] {
  const { templates, isPartial } = outlineOf(kind);
  const message = `a shape here is not read; move it to the annotations of ${fieldName(templates[0]!)}`;
  return isPartial ? shapesIn(job).map((path) => warning(path, message)) : [];
}

function nameOf(object: Fields): string | undefined {
  return metadataText(object, 'name') ?? metadataText(object, 'generateName');
}

function metadataText(object: Fields, key: string): string | undefined {
  const value = valueAt(object, ['metadata', key]);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** The API server would not accept the object, so the webhook would never see it. */
function identityErrors(kind: JobKind, object: Fields): Finding[] {
  const misspelt = (['apiVersion', 'kind'] as const)
    .filter((key) => object[key] !== kind[key])
    .map((key) => {
      const found = valueAt(object, [key]) === undefined ? 'missing' : quoted(object[key]);
      return error([key], `${key} is ${found}; write ${kind[key]}`);
    });
  if (nameOf(object)) return misspelt;
  return [...misspelt, error(['metadata', 'name'], 'a job needs a name; add one')];
}

function whyNoSlices(requests: SliceRequest[]): string {
  const causes: string[] = requests.map((request) =>
    request.kind === 'none' ? request.why : request.kind,
  );
  if (causes.includes('slices')) return 'it has no TPU pods to run';
  const reason = Object.entries(NO_SLICE_REASONS).find(([cause]) => causes.includes(cause));
  return reason?.[1] ?? 'it has no pod template that names a shape';
}
