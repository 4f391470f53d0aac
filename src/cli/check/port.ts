import { ACCELERATOR_LABEL, SLICE_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import { ACCELERATOR, normalizeShape } from '../../slice/shape.js';
import { exclusiveHardware } from '../../webhook/rules/exclusive-topology.js';
import {
  annotationPath,
  type Fields,
  type Path,
  quoted,
  setAt,
  valueAt,
} from '../../webhook/job/fields.js';
import { type Layout, templatePaths } from '../../webhook/job/layout.js';
import {
  NODE_POOL_LABEL,
  PREFERRED_TOPOLOGY,
  QUEUE_LABEL,
  REQUIRED_TOPOLOGY,
  UNCONSTRAINED_TOPOLOGY,
} from '../../webhook/keys.js';
import { copyOf, mutate } from '../../webhook/mutate.js';
import { DEFAULT_WEBHOOK_OPTIONS, type WebhookOptions } from '../../config/policy.js';
import { isAdmitted, isQueued } from '../../webhook/job/ownership.js';
import { Reader } from '../../webhook/job/reader.js';
import {
  type PodTemplate,
  requiredTerms,
  requirementsOf,
  tpusPerPod,
} from '../../workload/pod-template.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { type FoundJob, isAppWrapper, jobsIn, kindOfQueuedPods } from './jobs.js';

export interface Change {
  path: Path;
  message: string;
}

/** The node labels that tie pods to fixed node pools, each with why it must go. */
const FIXED_LABELS = new Map([
  [TOPOLOGY_LABEL, 'free nodes lack this label until their Slice is formed'],
  [NODE_POOL_LABEL, 'Kueue picks the cubes, and each is a node pool'],
  ['cloud.google.com/placement-policy-name', 'it names the policy of a fixed node pool'],
]);
const PLACEMENT = [REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY];

/** Rewrites the jobs of an object from fixed node pools to Slices. All else is copied as it is. */
export function port(
  source: Fields,
  queue?: string,
  options = DEFAULT_WEBHOOK_OPTIONS,
): { object: Fields; changes: Change[] } {
  const object = copyOf(source);
  const changes = jobsIn(object).flatMap((found) => {
    const { kind, at, job } = found;
    // The selectors of an admitted job are Kueue's, and say nothing about node pools.
    if (isAdmitted(kind, job)) return [];
    const reader = new Reader(job);
    const ported = kind.layouts(reader).flatMap((layout) => portLayout(layout, reader));
    const ofJob = [...ported, ...mend(found, options)].map(({ path, message }) => ({
      path: [...at, ...path],
      message,
    }));
    const [holder, holderAt] = isAppWrapper(object) ? [object, []] : [job, at];
    const isMalformed = holder.metadata !== undefined && !new Reader(holder).metadata();
    const queued = isQueued(kind, holder) || kindOfQueuedPods(found, options);
    if (ofJob.length === 0 || !queue || queued || isMalformed) return ofJob;
    const path = [...holderAt, 'metadata', 'labels', QUEUE_LABEL];
    setAt(object, path, queue);
    return [{ path, message: `set to ${quoted(queue)}` }, ...ofJob];
  });
  return { object, changes };
}

/** Makes the edits that the job's findings offer. */
function mend({ kind, job }: FoundJob, options: WebhookOptions): Change[] {
  const { findings } = mutate(kind, job, options);
  const mendable = findings.flatMap(({ path, mend }) => (mend ? { path, ...mend } : []));
  // From the last, since removing an item of a list moves those after it.
  const changes = mendable.toReversed().map(({ path, cause, value }) => {
    if (value !== undefined) {
      setAt(job, path, value);
      return { path, message: `set to ${quoted(value)}, or ${cause}` };
    }
    const list = valueAt(job, path.slice(0, -1)) as unknown[];
    list.splice(path.at(-1) as number, 1);
    if (list.length === 0) delete (valueAt(job, path.slice(0, -2)) as Fields)[path.at(-2)!];
    return { path, message: `removed, since ${cause}` };
  });
  return changes.reverse();
}

function portLayout(layout: Layout, job: Reader): Change[] {
  const isOnOwnSlices = layout.exclusiveTopology?.some(
    (path) => valueAt(job.object, path) === SLICE_LABEL,
  );
  if (isOnOwnSlices) return [];
  const ours = templatePaths(layout).flatMap((path) => {
    const template = job.template(path);
    const shape = template && shapeOf(template);
    return template && shape ? { path, template, shape } : [];
  });
  if (ours.length === 0) return [];
  return [
    ...ours.flatMap(({ path, template, shape }) => portTemplate(job.object, path, template, shape)),
    ...exclusiveHardware(layout, job).flatMap((path) =>
      remove(job.object, path, 'each replica gets a Slice of its own'),
    ),
  ];
}

/** The one topology that a tpu7x template selects or names, unless it has a slice of its own. */
function shapeOf({ metadata, spec }: PodTemplate): string | undefined {
  const requirements = requirementsOf(spec).filter(({ operator }) => operator === 'In');
  const selected = (label: string): string[] =>
    requirements.filter(({ key }) => key === label).flatMap(({ values }) => values ?? []);
  const named = metadata?.annotations?.[SHAPE_ANNOTATION];
  const accelerators = selected(ACCELERATOR_LABEL).map((value) => value.trim().toLowerCase());
  const isOurs = accelerators.length > 0 ? accelerators.includes(ACCELERATOR) : named !== undefined;
  if (!isOurs || tpusPerPod(spec) === 0 || selected(SLICE_LABEL).length > 0) return undefined;
  const shapes = new Set(
    [...selected(TOPOLOGY_LABEL), ...(named ? [named] : [])].map(normalizeShape),
  );
  return shapes.size === 1 ? [...shapes][0] : undefined;
}

function portTemplate(job: Fields, path: Path, template: PodTemplate, shape: string): Change[] {
  const changes = [...FIXED_LABELS].flatMap(([label, reason]) =>
    remove(job, [...path, 'spec', 'nodeSelector', label], reason),
  );
  changes.push(...portAffinity(job, path, template));
  if (template.metadata?.annotations?.[SHAPE_ANNOTATION] !== undefined) return changes;
  const annotation = annotationPath(path, SHAPE_ANNOTATION);
  setAt(job, annotation, shape);
  return [
    { path: annotation, message: `set to ${quoted(shape)}, which the pods selected` },
    ...changes,
    ...PLACEMENT.flatMap((key) =>
      remove(job, annotationPath(path, key), 'the webhook tells Kueue where the pods go'),
    ),
  ];
}

function portAffinity(job: Fields, path: Path, template: PodTemplate): Change[] {
  const affinity = [...path, 'spec', 'affinity', 'nodeAffinity'];
  const required = [...affinity, 'requiredDuringSchedulingIgnoredDuringExecution'];
  const changes: Change[] = [];
  let allowsAnyNode = false;
  for (const [index, term] of requiredTerms(template.spec).entries()) {
    const at = [...required, 'nodeSelectorTerms', index, 'matchExpressions'];
    const expressions = term.matchExpressions ?? [];
    const kept = expressions.filter(({ key }) => !FIXED_LABELS.has(key));
    if (kept.length === expressions.length) continue;
    setAt(job, at, kept);
    allowsAnyNode ||= kept.length === 0 && !term.matchFields?.length;
    for (const { key } of expressions.filter((each) => !kept.includes(each)))
      changes.push({ path: at, message: `removed ${key}, since ${FIXED_LABELS.get(key)}` });
  }
  // Kubernetes reads an empty term as matching no node.
  if (allowsAnyNode) delete (valueAt(job, affinity) as Fields)[required.at(-1)!];
  return changes;
}

function remove(job: Fields, path: Path, reason: string): Change[] {
  const value = valueAt(job, path);
  if (value === undefined) return [];
  delete (valueAt(job, path.slice(0, -1)) as Fields)[path.at(-1)!];
  return [{ path, message: `removed ${quoted(value)}, since ${reason}` }];
}
