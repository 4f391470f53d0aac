import { PARTITION_ID_LABEL } from '../../node/labels.js';
import { CUBE, type Shape } from '../../slice/shape.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { annotationPath, quoted } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import { type Layout, stated } from '../job/layout.js';
import { GROUP_NAME, REQUIRED_TOPOLOGY } from '../keys.js';
import {
  annotationOf,
  asksForSlices,
  companionOf,
  type JobPodSet,
  type SlicePodSet,
  usesNoTpus,
} from '../job/demands.js';
import { requestPath } from './template.js';

/** Why a replica's pods cannot make exactly one Slice of the shape that `first` names. */
export function sizeFindings(layout: Layout, podSets: JobPodSet[], first: SlicePodSet): Finding[] {
  const { shape } = first.request;
  const others = podSets.filter((podSet) => podSet !== first);
  const disagreements = others.flatMap((other) => disagreement(other, first));
  if (disagreements.length > 0 || others.some(({ request }) => request.kind === 'invalid'))
    return disagreements;

  const spansCubes = shape.partitions > 1;
  const ungroupable = `${shape.name} is ${shape.partitions} cubes, and before v0.20 Kueue keeps a leader template with its workers on one cube at most`;
  if (spansCubes && first.path === layout.leaderTemplate) {
    const message = `${ungroupable}, which slicegate relies on; remove the leader template or its TPUs, or use ${CUBE} or less`;
    return [error(requestPath(first, 'annotation'), message)];
  }
  const companion = companionOf(podSets);
  const apart = `${ungroupable}, so this leader may run elsewhere; remove its shape`;
  return [
    ...sizeErrors(layout, podSets.filter(asksForSlices), shape),
    ...(companion && spansCubes ? [warning(requestPath(companion, 'annotation'), apart)] : []),
    ...others
      .filter((other) => !asksForSlices(other) && other !== companion && !spansCubes)
      .flatMap((other) => ownGroupErrors(other, first)),
  ];
}

/** How many pods of these templates fill one Slice. */
export function podsPerSlice(podSets: SlicePodSet[]): number {
  const single = podSets.find(({ scales }) => !scales)?.request;
  const scaled = podSets.find(({ scales }) => scales)?.request;
  if (!scaled) return 1;
  const chips = scaled.shape.chips - (single?.tpusPerPod ?? 0);
  return Math.ceil(chips / scaled.tpusPerPod) + (single ? 1 : 0);
}

export function straddleWarnings({ unranked, replicas, size }: Layout): Finding[] {
  if (!unranked || (replicas?.value ?? 1) < 2 || (size?.value ?? 1) < 2) return [];
  const message = `Kueue cannot tell these replicas' pods apart, so one replica may be spread over several Slices; ${unranked.fix}`;
  return [warning(unranked.path, message)];
}

/** A leader and its workers are on one Slice, unless one of them uses no TPUs. */
function disagreement(other: JobPodSet, first: SlicePodSet): Finding[] {
  const { request } = other;
  const { name } = first.request.shape;
  if (request.kind === 'invalid' || usesNoTpus(other)) return [];
  if (request.kind === 'slices' && request.shape.name === name) return [];
  const found = request.kind === 'slices' ? request.shape.name : 'no Slice';
  const message = `a leader and its workers share one Slice, but this template asks for ${found} and the other for ${name}; give both the same shape and selectors`;
  return [error(annotationPath(other.path, SHAPE_ANNOTATION), message)];
}

/** A user may group a template that has no TPUs with ours, and Kueue then wants them to agree. */
function ownGroupErrors(other: JobPodSet, first: SlicePodSet): Finding[] {
  const group = annotationOf(first, GROUP_NAME);
  const needed = PARTITION_ID_LABEL[first.request.shape.partitionShape];
  const found = annotationOf(other, REQUIRED_TOPOLOGY);
  if (group === undefined || found === needed) return [];
  const message = `Kueue needs "${needed}" on both templates of the group ${quoted(group)}, and this one has ${found === undefined ? 'none' : quoted(found)}; set it, or remove ${GROUP_NAME} from both`;
  return [error(annotationPath(other.path, REQUIRED_TOPOLOGY), message)];
}

function sizeErrors(layout: Layout, podSets: SlicePodSet[], shape: Shape): Finding[] {
  const single = podSets.find(({ scales }) => !scales);
  const scaled = podSets.find(({ scales }) => scales);
  const singleTpus = single?.request.tpusPerPod ?? 0;
  if (single && (scaled ? singleTpus > shape.chips : singleTpus !== shape.chips)) {
    const message = `${shape.name} has ${shape.chips} chips, and this template makes one pod of ${singleTpus} TPUs; name a shape that one pod fills, or use a group of pods, a StatefulSet or a LeaderWorkerSet`;
    return [error(requestPath(single, 'tpus'), message)];
  }
  if (!scaled || !layout.size) return [];

  const { tpusPerPod } = scaled.request;
  const chips = shape.chips / shape.partitions - singleTpus;
  if (chips % tpusPerPod !== 0) {
    const whose = `${shape.partitions > 1 ? 'a cube' : shape.name}${single ? ' that the leader leaves' : ''}`;
    const message = `${tpusPerPod} TPUs a pod do not divide the ${chips} chips of ${whose}; use a number that does, such as 4, a whole node`;
    return [error(requestPath(scaled, 'tpus'), message)];
  }

  const needed = (shape.chips - singleTpus) / tpusPerPod + (layout.leaderTemplate ? 1 : 0);
  const leader =
    layout.leaderTemplate && singleTpus !== tpusPerPod ? ` and ${singleTpus} on the leader` : '';
  const rate = `${tpusPerPod} ${tpusPerPod === 1 ? 'TPU' : 'TPUs'} a pod${leader}`;
  return countErrors(layout, shape, needed, rate);
}

function countErrors(layout: Layout, shape: Shape, needed: number, rate: string): Finding[] {
  const { size, atLeast, subgroups } = layout;
  if (subgroups && (size?.value ?? 0) > needed) {
    const message = `slicegate forms one Slice for each group, and none for its subgroups, and this group is larger than ${shape.name}; make each subgroup a group, with more replicas, or name a shape that the whole group fills`;
    return [error(subgroups, message)];
  }
  // A size of 0 is a StatefulSet that is scaled down.
  return [
    ...(size?.value && size.value !== needed ? [size] : []),
    ...(atLeast && (atLeast.value ?? Infinity) < needed ? [atLeast] : []),
  ].map((count) => {
    const amount = `${count.path.at(-1)} ${needed}${count === atLeast ? ' or more' : ''}`;
    return error(count.path, `${shape.name} needs ${amount} at ${rate}; ${stated(count)}`);
  });
}
