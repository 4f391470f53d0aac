import { PARTITION_ID_LABEL } from '../node/labels.js';
import { CUBE, CUBE_CHIPS, type Shape } from '../slice/shape.js';
import { SHAPE_ANNOTATION } from '../workload/request.js';
import { annotationPath, quoted } from './fields.js';
import { error, type Finding } from './findings.js';
import { GROUP_NAME, REQUIRED_TOPOLOGY } from './keys.js';
import { type Gang, type TopologyMode, stated } from './kinds.js';
import { annotationOf, asksForSlices, type Member, type SliceMember } from './members.js';
import { requestPath } from './template-rules.js';

/** Why a gang's pods cannot make exactly one Slice of the shape that `first` names. */
export function gangErrors(
  gang: Gang,
  topologyMode: TopologyMode,
  members: Member[],
  first: SliceMember,
): Finding[] {
  const { shape } = first.request;
  if (topologyMode === 'one-partition' && shape.partitions > 1) {
    const message = `${shape.name} is ${shape.partitions} cubes, and Kueue can keep a LeaderWorkerSet's group on one cube at most; use ${CUBE} (${CUBE_CHIPS} chips) or less, or a JobSet`;
    return [error(requestPath(first, 'annotation'), message)];
  }
  const others = members.filter((member) => member !== first);
  const disagreements = others.flatMap((other) => disagreement(other, first));
  if (disagreements.length > 0 || others.some(({ request }) => request.kind === 'invalid'))
    return disagreements;
  return [
    ...sizeErrors(gang, members.filter(asksForSlices), shape),
    ...others
      .filter((other) => !asksForSlices(other))
      .flatMap((other) => ownGroupErrors(other, first)),
  ];
}

/** A leader and its workers are on one Slice, unless one of them uses no TPUs. */
function disagreement(other: Member, first: SliceMember): Finding[] {
  const { request } = other;
  const { name } = first.request.shape;
  if (request.kind === 'invalid' || (request.kind === 'none' && request.why === 'no-tpus'))
    return [];
  if (request.kind === 'slices' && request.shape.name === name) return [];
  const found = request.kind === 'slices' ? request.shape.name : 'no Slice';
  const message = `a leader and its workers share one Slice, but this template asks for ${found} and the other for ${name}; give both the same shape and selectors`;
  return [error(annotationPath(other.path, SHAPE_ANNOTATION), message)];
}

/** A user may group a template that has no TPUs with ours, and Kueue then wants them to agree. */
function ownGroupErrors(other: Member, first: SliceMember): Finding[] {
  const group = annotationOf(first, GROUP_NAME);
  const needed = PARTITION_ID_LABEL[first.request.shape.partitionShape];
  const found = annotationOf(other, REQUIRED_TOPOLOGY);
  if (group === undefined || found === needed) return [];
  const message = `Kueue needs "${needed}" on both templates of the group ${quoted(group)}, and this one has ${found === undefined ? 'none' : quoted(found)}; set it, or remove ${GROUP_NAME} from both`;
  return [error(annotationPath(other.path, REQUIRED_TOPOLOGY), message)];
}

function sizeErrors(gang: Gang, members: SliceMember[], shape: Shape): Finding[] {
  const single = members.find(({ scales }) => !scales);
  const scaled = members.find(({ scales }) => scales);
  const singleTpus = single?.request.tpusPerPod ?? 0;
  if (single && (scaled ? singleTpus > shape.chips : singleTpus !== shape.chips)) {
    const message = `${shape.name} has ${shape.chips} chips, and this template makes one pod of ${singleTpus} TPUs; name a shape that its pods fill`;
    return [error(requestPath(single, 'tpus'), message)];
  }
  if (!scaled || !gang.size) return [];

  const { tpusPerPod } = scaled.request;
  const chips = shape.chips / shape.partitions - singleTpus;
  if (chips % tpusPerPod !== 0) {
    const whose = `${shape.partitions > 1 ? 'a cube' : shape.name}${single ? ' that the leader leaves' : ''}`;
    const message = `${tpusPerPod} TPUs a pod do not divide the ${chips} chips of ${whose}; use a number that does, such as 4, a whole node`;
    return [error(requestPath(scaled, 'tpus'), message)];
  }

  const needed = (shape.chips - singleTpus) / tpusPerPod + (gang.leaderTemplate ? 1 : 0);
  const leader =
    gang.leaderTemplate && singleTpus !== tpusPerPod ? ` and ${singleTpus} on the leader` : '';
  const { size, completions } = gang;
  const tooFewCompletions = (completions?.value ?? Infinity) < needed;
  return [
    ...(size.value !== undefined && size.value !== needed ? [size] : []),
    ...(completions && tooFewCompletions ? [completions] : []),
  ].map((count) => {
    const amount = `${count.path.at(-1)} ${needed}${count === completions ? ' or more' : ''}`;
    const rate = `${tpusPerPod} ${tpusPerPod === 1 ? 'TPU' : 'TPUs'} a pod${leader}`;
    return error(count.path, `${shape.name} needs ${amount} at ${rate}; ${stated(count)}`);
  });
}
