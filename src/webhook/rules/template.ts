import { PARTITION_ID_LABEL, shapeInPartitionLabel, TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR, CUBE } from '../../slice/shape.js';
import { requirementsOf, TPU_RESOURCE, tpuQuantityOf } from '../../workload/pod-template.js';
import type { Container } from '../../workload/pod-template.js';
import { parseQuantity } from '../../workload/quantity.js';
import { type RequestField, SHAPE_ANNOTATION } from '../../workload/request.js';
import { annotationPath, type Path, quoted } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import { ADMITTED_WORKLOAD } from '../keys.js';
import { annotationOf, type Member } from '../job/demands.js';
import type { Reader } from '../job/reader.js';
import { REFUSED_BESIDE } from '../edits/topology-annotations.js';

/** What is wrong with one pod template, whatever the number of its pods. */
export function templateFindings(member: Member, job: Reader): Finding[] {
  const { request } = member;
  switch (request.kind) {
    case 'none':
      return unusedShape(member, request.why);
    case 'shapeless':
      return missingShape(member, request.namesAccelerator, job);
    case 'invalid': {
      const limits = limitErrors(member);
      if (request.field === 'tpus' && limits.length > 0) return limits;
      return [error(requestPath(member, request.field), request.problem), ...limits];
    }
    case 'slices':
      return [...limitErrors(member), ...unmatchableSelectors(member, job)];
  }
}

/** The user's annotations that ours would replace, or that Kueue would refuse beside ours. */
export function annotationFindings(member: Member, ours: Record<string, string>): Finding[] {
  return Object.entries(ours).flatMap(([key, value]) => {
    const findings = (REFUSED_BESIDE[key] ?? [])
      .filter((other) => annotationOf(member, other) !== undefined)
      .map((other) =>
        error(
          annotationPath(member.path, other),
          `Kueue refuses ${quoted(annotationOf(member, other))} here beside ${key}, which a Slice needs; remove this annotation`,
        ),
      );
    const theirs = annotationOf(member, key) ?? value;
    if (theirs === value) return findings;
    const message = `replaced ${quoted(theirs)} with "${value}", which the Slice needs`;
    return [...findings, warning(annotationPath(member.path, key), message)];
  });
}

export function requestPath(member: Member, field: RequestField): Path {
  const spec = [...member.path, 'spec'];
  if (field === 'claims') return [...spec, 'resourceClaims'];
  if (field === 'tpus')
    return [...(tpuContainers(member)[0]?.path ?? spec), 'limits', TPU_RESOURCE];
  if (annotationOf(member, SHAPE_ANNOTATION) !== undefined)
    return annotationPath(member.path, SHAPE_ANNOTATION);
  const label = Object.keys(member.template.spec?.nodeSelector ?? {}).find(shapeInPartitionLabel);
  return selectorPath(member, label);
}

function selectorPath({ path, template }: Member, label: string | undefined): Path {
  return label !== undefined && template.spec?.nodeSelector?.[label] !== undefined
    ? [...path, 'spec', 'nodeSelector', label]
    : [...path, 'spec', 'affinity', 'nodeAffinity'];
}

/** Each container that names TPUs, with the path of its `resources`. */
function tpuContainers({
  path,
  template,
  resources,
}: Member): { path: Path; container: Container }[] {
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
function limitErrors(member: Member): Finding[] {
  return tpuContainers(member).flatMap(({ path, container: { resources } }) => {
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

function unusedShape(member: Member, why: string): Finding[] {
  if (why === 'other-accelerator' || annotationOf(member, SHAPE_ANNOTATION) === undefined)
    return [];
  const message =
    why === 'no-tpus'
      ? `these pods get no Slice, since no container has a ${TPU_RESOURCE} limit; add one, or remove the shape`
      : 'these pods get no Slice, since they select a slice or another topology of their own; remove that selector, or the shape';
  return [warning(annotationPath(member.path, SHAPE_ANNOTATION), message)];
}

function missingShape(member: Member, namesAccelerator: boolean, job: Reader): Finding[] {
  const misplaced = job.annotationAbove(member.path, SHAPE_ANNOTATION);
  if (misplaced)
    return [warning(misplaced, 'a shape here is not read; move it to the pod template')];
  if (!namesAccelerator) return [];
  const message = `these ${ACCELERATOR} pods name no shape, so they get no Slice; set this annotation to one, such as ${CUBE}`;
  return [warning(annotationPath(member.path, SHAPE_ANNOTATION), message)];
}

/** Selectors that leave the job waiting in Kueue, where no message of ours can reach it. */
function unmatchableSelectors(member: Member, job: Reader): Finding[] {
  // An admitted job has the topology selector, and so has one made from it, such as a RayJob's cluster.
  const isAdmitted = annotationOf(member, ADMITTED_WORKLOAD) !== undefined;
  if (isAdmitted || job.has(['metadata', 'ownerReferences', 0])) return [];
  return requirementsOf(member.template.spec)
    .filter(({ operator }) => operator === 'In' || operator === 'Exists')
    .flatMap(({ key }) => {
      const at = selectorPath(member, key);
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
