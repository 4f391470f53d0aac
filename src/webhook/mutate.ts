import jsonPatch from 'fast-json-patch';
import type { Shape } from '../slice/shape.js';
import type { PodTemplate } from '../workload/pod-template.js';
import type { SliceRequest } from '../workload/request.js';
import {
  addSliceRequest,
  addTopologySelector,
  repeatAsTolerations,
  requestSomething,
} from './edits/additions.js';
import { childJobErrors } from './rules/child-job.js';
import { exclusiveTopologyFindings } from './rules/exclusive-topology.js';
import { coordinatorWarnings } from './rules/failure-policies.js';
import { annotationPath, type Fields, fieldName, quoted, setAt, valueAt } from './job/fields.js';
import { distinct, error, type Finding, isError, warning } from './findings.js';
import { type Count, type Layout, stated } from './job/layout.js';
import { sizeFindings, podsPerSlice, straddleWarnings } from './rules/size.js';
import { ELASTIC_JOB, MIN_PARALLELISM } from './keys.js';
import { gatesPods, type JobKind } from './kinds.js';
import { asksForSlices, companionOf, demandsOf, type JobPodSet } from './job/demands.js';
import type { WebhookOptions } from '../config/policy.js';
import { isLeaderWorkerStatefulSet } from './job/ownership.js';
import { podAffinityFindings } from './rules/pod-affinity.js';
import { Reader } from './job/reader.js';
import { recoveryFindings } from './rules/recovery.js';
import { annotationFindings, templateFindings } from './rules/template.js';
import { topologyAnnotations } from './edits/topology-annotations.js';

/** The Slices that the replicas of one demand get. */
export interface PlannedSlices {
  layout: Layout;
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

interface Context {
  kind: JobKind;
  job: Reader;
  options: WebhookOptions;
  /** The copy that takes the additions. */
  copy: Fields;
}

/** Through JSON, so that templates which a YAML alias shares are edited apart. */
export function copyOf(object: Fields): Fields {
  return jsonPatch.deepClone(object) as Fields;
}

/**
 * Judges a job, and adds what Kueue needs to place it on Slices. It is pure, takes any JSON, keeps
 * the fields that it does not know, and changes nothing in its own result.
 */
export function mutate(kind: JobKind, object: Fields, options: WebhookOptions): Mutation {
  const job = new Reader(object);
  const copy = copyOf(object);
  const annotations = job.metadata()?.annotations ?? {};
  const demands = demandsOf(kind, job, options);
  const podSets = demands.flatMap((each) => each.podSets);
  if (isLeaderWorkerStatefulSet(kind, object)) {
    // The owner was judged when it was created. A refusal here would be seen by no one.
    for (const { path, request } of podSets.filter(asksForSlices))
      addTopologySelector(valueAt(copy, path) as PodTemplate, request.shape);
    return { object: copy, findings: [], slices: [], requests: [] };
  }

  const context = { kind, job, options, copy };
  const results = demands.map((each) => mutateDemand(context, each.layout, each.podSets));
  const slices = results.flatMap((result) => result.slices ?? []);
  const later = [
    ...results.flatMap((result) => result.findings),
    ...exclusiveTopologyFindings(slices, job),
    ...(podSets.some(asksForSlices)
      ? [
          ...resizingFindings(kind, annotations),
          ...coordinatorWarnings(job, demands),
          // A TrainJob completes its runtime's Jobs.
          ...demands.flatMap(({ layout: { batchJob } }) =>
            batchJob && !kind.isRuntime ? childJobErrors(job, batchJob) : [],
          ),
        ]
      : []),
  ];
  const findings = distinct([...job.findings, ...later]);
  const requests = podSets.map(({ request }) => request);
  return findings.some(isError)
    ? { object, findings, slices: [], requests }
    : { object: copy, findings, slices, requests };
}

/**
 * The count that leaves a demand without pods, and so without additions: Kueue refuses a run that is
 * longer than its pod set. A kind whose pods are gated may be scaled up later, so it gets them.
 */
export function emptyingCount(kind: JobKind, layout: Layout): Count | undefined {
  if (gatesPods(kind)) return undefined;
  return [layout.size, layout.atLeast, layout.replicas].find((count) => count?.value === 0);
}

function mutateDemand(
  { kind, job, options, copy }: Context,
  layout: Layout,
  podSets: JobPodSet[],
): { findings: Finding[]; slices?: PlannedSlices } {
  const onSlice = podSets.filter(asksForSlices);
  const [first] = onSlice;
  const companion = companionOf(podSets);
  const findings = podSets
    .filter((podSet) => podSet !== companion)
    .flatMap((podSet) => templateFindings(podSet, job));
  if (!first) return { findings };
  const zero = emptyingCount(kind, layout);
  if (zero) return { findings: [...findings, noPods(zero)] };

  const { shape } = first.request;
  const pods = podsPerSlice(onSlice);
  const ofDemand = sizeFindings(layout, podSets, first);
  const canWork = !ofDemand.some(isError);
  findings.push(...ofDemand, ...(canWork ? straddleWarnings(layout) : []));
  const placed = companion && shape.partitions === 1 ? [companion, ...onSlice] : onSlice;
  for (const podSet of placed) {
    const { request } = asksForSlices(podSet) ? podSet : first;
    const ours = topologyAnnotations(kind, request, placed.length > 1);
    // What would happen later is known only for a demand that can work.
    findings.push(
      ...[
        ...annotationFindings(podSet, ours),
        ...recoveryFindings(podSet, layout, job, pods),
      ].filter((finding) => isError(finding) || canWork),
    );
    const template = valueAt(copy, podSet.path) as PodTemplate;
    addSliceRequest(template, request.shape, ours, options);
    if (podSet === companion) requestSomething(template);
    if (kind.dropsAnnotations) repeatAsTolerations(template);
  }
  findings.push(...writeBoundedReplicas(layout, copy));
  const count = layout.size?.value === 0 ? 0 : (layout.replicas?.value ?? 1);
  const ofAffinity = podAffinityFindings(
    { layout, podSets: onSlice, replicas: count, podLabels: kind.podLabels },
    job,
  );
  return {
    findings: [...findings, ...ofAffinity],
    slices: { layout, podSet: layout.name, shape, count, podsPerSlice: pods },
  };
}

/** Kueue reserves nodes for the field as written, so it must hold the number that will run. */
export function writeBoundedReplicas({ replicas }: Layout, object: Fields): Finding[] {
  if (!replicas?.bounds || !replicas.value) return [];
  const { path, value, bounds } = replicas;
  const written = valueAt(object, path);
  setAt(object, path, value);
  // The CRD's default is 0, so a 0 is most likely a field that the user left out.
  if (!written || written === value) return [];
  const limits = bounds.map((bound) => fieldName(bound.slice(-1))).join(' and ');
  return [warning(path, `replaced ${quoted(written)} with ${value}, which ${limits} allow`)];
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
