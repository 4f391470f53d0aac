import { PARTITION_ID_LABEL, shapeInPartitionLabel, TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR, CUBE } from '../../slice/shape.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { requirementsOf, tpuQuantityOf } from '../../workload/pod-template.js';
import type { Container } from '../../workload/pod-template.js';
import { parseQuantity } from '../../node/quantity.js';
import { type RequestField, SHAPE_ANNOTATION } from '../../workload/request.js';
import { annotationPath, type Path, quoted } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import { ADMITTED_WORKLOAD } from '../keys.js';
import { annotationOf, type JobPodSet } from '../job/demands.js';
import type { Reader } from '../job/reader.js';
import { REFUSED_BESIDE } from '../edits/topology-annotations.js';

/** What is wrong with one pod template, whatever the number of its pods. */
export function templateFindings(podSet: JobPodSet, job: Reader): Finding[] {
  const { request } = podSet;
  switch (request.kind) {
    case 'none':
      return unusedShape(podSet, request.why);
    case 'shapeless':
      return missingShape(podSet, request.namesAccelerator, job);
    case 'invalid': {
      const limits = limitErrors(podSet);
      if (request.field === 'tpus' && limits.length > 0) return limits;
      return [error(requestPath(podSet, request.field), request.problem), ...limits];
    }
    case 'slices':
      return [...limitErrors(podSet), ...unmatchableSelectors(podSet, job)];
  }
}

/** The user's annotations that ours would replace, or that Kueue would refuse beside ours. */
export function annotationFindings(podSet: JobPodSet, ours: Record<string, string>): Finding[] {
  return Object.entries(ours).flatMap(([key, value]) => {
    const findings = (REFUSED_BESIDE[key] ?? [])
      .filter((other) => annotationOf(podSet, other) !== undefined)
      .map((other) =>
        error(
          annotationPath(podSet.path, other),
          `Kueue refuses ${quoted(annotationOf(podSet, other))} here beside ${key}, which a Slice needs; remove this annotation`,
        ),
      );
    const theirs = annotationOf(podSet, key) ?? value;
    if (theirs === value) return findings;
    const message = `replaced ${quoted(theirs)} with "${value}", which the Slice needs`;
    return [...findings, warning(annotationPath(podSet.path, key), message)];
  });
}

export function requestPath(podSet: JobPodSet, field: RequestField): Path {
  const spec = [...podSet.path, 'spec'];
  if (field === 'claims') return [...spec, 'resourceClaims'];
  if (field === 'tpus')
    return [...(tpuContainers(podSet)[0]?.path ?? spec), 'limits', TPU_RESOURCE];
  if (annotationOf(podSet, SHAPE_ANNOTATION) !== undefined)
    return annotationPath(podSet.path, SHAPE_ANNOTATION);
  const label = Object.keys(podSet.template.spec?.nodeSelector ?? {}).find(shapeInPartitionLabel);
  return selectorPath(podSet, label);
}

function selectorPath({ path, template }: JobPodSet, label: string | undefined): Path {
  return label !== undefined && template.spec?.nodeSelector?.[label] !== undefined
    ? [...path, 'spec', 'nodeSelector', label]
    : [...path, 'spec', 'affinity', 'nodeAffinity'];
}

/** Each container that names TPUs, with the path of its `resources`. */
function tpuContainers({
  path,
  template,
  resources,
}: JobPodSet): { path: Path; container: Container }[] {
  return (['containers', 'initContainers'] as const)
    .flatMap((list) =>
      (template.spec?.[list] ?? []).map((container, index) => ({
        path: resources ?? [...path, 'spec', list, index, 'resources'],
        container,
      })),
    )
    .filter(({ container }) => tpuQuantityOf(container) !== undefined);
}

/** The API server refuses these too, but in a custom resource only once the pods are created. */
function limitErrors(podSet: JobPodSet): Finding[] {
  return tpuContainers(podSet).flatMap(({ path, container: { resources } }) => {
    const limit = resources?.limits?.[TPU_RESOURCE];
    const request = resources?.requests?.[TPU_RESOURCE] ?? limit;
    const at = (part: string): Path => [...path, part, TPU_RESOURCE];
    if (limit === undefined) {
      const message = `TPUs are given only as a request; set limits[${TPU_RESOURCE}] to ${quoted(request)}`;
      return error(at('requests'), message);
    }
    const chips = parseQuantity(limit);
    if (!Number.isSafeInteger(chips) || chips < 0)
      return error(
        at('limits'),
        `${quoted(limit)} is no whole number of chips; write one, such as 4`,
      );
    if (parseQuantity(request) === chips) return [];
    return error(
      at('requests'),
      `the request is ${quoted(request)} and must be ${chips}, as the limit is`,
    );
  });
}

function unusedShape(podSet: JobPodSet, why: string): Finding[] {
  if (why === 'other-accelerator' || annotationOf(podSet, SHAPE_ANNOTATION) === undefined)
    return [];
  const message =
    why === 'no-tpus'
      ? `these pods get no Slice, since no container has a ${TPU_RESOURCE} limit; add one, or remove the shape`
      : 'these pods get no Slice, since they select a slice or another topology of their own; remove that selector, or the shape';
  return [warning(annotationPath(podSet.path, SHAPE_ANNOTATION), message)];
}

function missingShape(podSet: JobPodSet, namesAccelerator: boolean, job: Reader): Finding[] {
  const misplaced = job.annotationAbove(podSet.path, SHAPE_ANNOTATION);
  if (misplaced)
    return [warning(misplaced, 'a shape here is not read; move it to the pod template')];
  if (!namesAccelerator) return [];
  const message = `these ${ACCELERATOR} pods name no shape, so they get no Slice; set this annotation to one, such as ${CUBE}`;
  return [warning(annotationPath(podSet.path, SHAPE_ANNOTATION), message)];
}

/** Selectors that leave the job waiting in Kueue, where no message of ours can reach it. */
function unmatchableSelectors(podSet: JobPodSet, job: Reader): Finding[] {
  // An admitted job has the topology selector, and so has one made from it, such as a RayJob's cluster.
  const isAdmitted = annotationOf(podSet, ADMITTED_WORKLOAD) !== undefined;
  if (isAdmitted || job.has(['metadata', 'ownerReferences', 0])) return [];
  return requirementsOf(podSet.template.spec)
    .filter(({ operator }) => operator === 'In' || operator === 'Exists')
    .flatMap(({ key }) => {
      const at = selectorPath(podSet, key);
      if (key === TOPOLOGY_LABEL)
        return warning(
          at,
          `free nodes lack ${key}, so Kueue cannot pick them; remove this selector, which is added at admission`,
        );
      const shape = shapeInPartitionLabel(key);
      if (shape === undefined || Object.hasOwn(PARTITION_ID_LABEL, shape)) return [];
      const shapes = Object.keys(PARTITION_ID_LABEL).join(', ');
      return warning(
        at,
        `no node has the label ${quoted(key)}; partition labels exist for ${shapes}`,
      );
    });
}
