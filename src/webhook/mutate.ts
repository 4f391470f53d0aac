import jsonPatch from 'fast-json-patch';
import type { Shape } from '../slice/shape.js';
import type { PodTemplate } from '../workload/pod-template.js';
import type { SliceRequest } from '../workload/request.js';
import { addSliceRequest, addTopologySelector } from './additions.js';
import { annotationPath, type Fields, quoted, valueAt } from './fields.js';
import { error, type Finding, isError, warning } from './findings.js';
import { gangErrors } from './gang-rules.js';
import { ELASTIC_JOB, LEADER_WORKER_SET_LABEL, MIN_PARALLELISM, QUEUE_LABEL } from './keys.js';
import { type Count, type Gang, type JobKind, stated } from './kinds.js';
import { asksForSlices, membersOf } from './members.js';
import type { WebhookOptions } from './options.js';
import { topologyAnnotations } from './topology-annotations.js';
import { Reader } from './reader.js';
import { annotationFindings, templateFindings } from './template-rules.js';

/** The Slices that one gang and its replicas get. */
export interface PlannedSlices {
  podSet: string;
  shape: Shape;
  count: number;
  podsPerSlice: number;
}

export interface Mutation {
  /** A changed copy, or the object given if it is refused. */
  object: Fields;
  findings: Finding[];
  slices: PlannedSlices[];
  /** What each well-formed pod template asks for. */
  requests: SliceRequest[];
}

/** Whether the webhook acts on an object. LeaderWorkerSet need not pass the queue label on. */
export function isOurs({ topologyMode }: JobKind, object: Fields): boolean {
  const label = topologyMode === 'placed' ? LEADER_WORKER_SET_LABEL : QUEUE_LABEL;
  return (valueAt(object, ['metadata', 'labels', label]) ?? '') !== '';
}

/**
 * Judges a job, and adds what Kueue needs to place it on Slices. It is pure, takes any JSON, keeps
 * the fields that it does not know, and changes nothing in its own result.
 */
export function mutate(kind: JobKind, object: Fields, options: WebhookOptions): Mutation {
  const job = new Reader(object);
  // Through JSON, so that templates which a YAML alias shares are edited apart.
  const copy = jsonPatch.deepClone(object) as Fields;
  const mutation: Mutation = { object: copy, findings: [], slices: [], requests: [] };
  if (kind.topologyMode === 'placed') {
    // The owner was judged when it was created. A refusal here would be seen by no one.
    const members = kind.gangs(job).flatMap((gang) => membersOf(gang, job, options));
    for (const { path, request } of members.filter(asksForSlices))
      addTopologySelector(valueAt(copy, path) as PodTemplate, request.shape);
    return mutation;
  }

  const annotations = job.metadata()?.annotations ?? {};
  for (const gang of kind.gangs(job)) mutateGang(mutation, gang, kind, job, options);
  const wantsSlices = mutation.requests.some((request) => request.kind === 'slices');
  const findings = [
    ...job.findings,
    ...mutation.findings,
    ...(wantsSlices ? resizingFindings(kind, annotations) : []),
  ];
  return findings.some(isError)
    ? { object, findings, slices: [], requests: mutation.requests }
    : { ...mutation, findings };
}

function mutateGang(
  mutation: Mutation,
  gang: Gang,
  { topologyMode }: JobKind,
  job: Reader,
  options: WebhookOptions,
): void {
  const members = membersOf(gang, job, options);
  const report = (findings: Finding[]): void =>
    findings.forEach((finding) => mutation.findings.push(finding));
  for (const member of members) {
    mutation.requests.push(member.request);
    report(templateFindings(member, job.object));
  }
  const onSlice = members.filter(asksForSlices);
  const [first] = onSlice;
  if (!first) return;

  // Kueue refuses a run that is longer than its pod set. A LeaderWorkerSet may be scaled up later.
  const counts = topologyMode === 'runs' ? [gang.size, gang.completions, gang.replicas] : [];
  const zero = counts.find((count) => count?.value === 0);
  if (zero) return report([noPods(zero)]);

  const errors = gangErrors(gang, topologyMode, members, first);
  report(errors.length > 0 ? errors : straddleWarnings(gang));
  for (const member of onSlice) {
    const ours = topologyAnnotations(topologyMode, member.request, onSlice.length > 1);
    // What ours would replace is known only for a gang that can work.
    report(
      annotationFindings(member, ours).filter((finding) => isError(finding) || errors.length === 0),
    );
    const template = valueAt(mutation.object, member.path) as PodTemplate;
    addSliceRequest(template, member.request.shape, ours, options);
  }
  const workers = (gang.size?.value ?? 1) - (gang.leaderTemplate ? 1 : 0);
  mutation.slices.push({
    podSet: gang.name,
    shape: first.request.shape,
    count: gang.replicas?.value ?? 1,
    podsPerSlice: onSlice.reduce((pods, { scales }) => pods + (scales ? workers : 1), 0),
  });
}

function straddleWarnings({ unranked, replicas, size }: Gang): Finding[] {
  if (!unranked || (replicas?.value ?? 1) < 2 || (size?.value ?? 1) < 2) return [];
  const message = `Kueue cannot tell these replicas' pods apart, so one replica may be spread over several Slices; ${unranked.fix}`;
  return [warning(unranked.path, message)];
}

function noPods(count: Count): Finding {
  return warning(count.path, `${stated(count)}, so there are no pods and no Slice; raise it`);
}

/** Kueue's ways to run a job with another number of pods, which a Slice cannot follow. */
function resizingFindings({ kind }: JobKind, annotations: Record<string, string>): Finding[] {
  const findings: Finding[] = [];
  if (annotations[ELASTIC_JOB] === 'true') {
    const message =
      'Kueue refuses "true" here beside a required topology, which a Slice needs; remove this annotation';
    findings.push(error(annotationPath([], ELASTIC_JOB), message));
  }
  const least = annotations[MIN_PARALLELISM];
  if (least !== undefined && kind === 'Job') {
    const message = `Kueue may start as few as ${quoted(least)} pods, which would not fill the Slice; remove this annotation`;
    findings.push(warning(annotationPath([], MIN_PARALLELISM), message));
  }
  return findings;
}
