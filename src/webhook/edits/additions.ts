import { ACCELERATOR_LABEL, PARTITION_STATE_LABEL, TOPOLOGY_LABEL } from '../../node/labels.js';
import { type Mark, QUARANTINE_KEY } from '../../node/quarantine-marks.js';
import { ACCELERATOR, normalizeShape, type Shape } from '../../slice/shape.js';
import {
  type Container,
  type NodeAffinity,
  type NodeSelectorTerm,
  type PodSpec,
  type PodTemplate,
  type Requirement,
  requiredTerms,
  requirementsOf,
} from '../../workload/pod-template.js';
import { MIN_REPLICAS_ANNOTATION, RECOVERY_ANNOTATION } from '../../workload/recovery.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import { GROUP_NAME, POD_INDEX_OFFSET } from '../keys.js';
import type { WebhookOptions } from '../../config/policy.js';

export const HEALTH_STATES = {
  HEALTHY: ['HEALTHY'],
  HEALTHY_AND_DEGRADED: ['HEALTHY', 'DEGRADED'],
};
export const NO_HAND_MADE_SLICE: Requirement = {
  key: QUARANTINE_KEY,
  operator: 'NotIn',
  values: ['hand-made-slice' satisfies Mark],
};
const WARM_SLICE_WEIGHT = 100;
export const NO_CPU = { cpu: '0' };
/** The annotations that the controller reads from a Workload. */
export const CARRIED_ANNOTATIONS = [SHAPE_ANNOTATION, RECOVERY_ANNOTATION, MIN_REPLICAS_ANNOTATION];

// These edit a template in place. Its types have been checked, but any field may still be null.

export function addSliceRequest(
  template: PodTemplate,
  shape: Shape,
  topologyAnnotations: Record<string, string>,
  options: WebhookOptions,
): void {
  const annotations = ((template.metadata ??= {}).annotations ??= {});
  Object.assign(annotations, { [SHAPE_ANNOTATION]: shape.name }, topologyAnnotations);
  // Kueue's webhook ran first and saw no group. A group shifts the workers' ranks by itself.
  if (GROUP_NAME in topologyAnnotations) delete annotations[POD_INDEX_OFFSET];

  const spec = (template.spec ??= {});
  respellSelectors(spec, shape);
  (spec.nodeSelector ??= {})[ACCELERATOR_LABEL] ??= ACCELERATOR;
  addRequirement(spec, health(shape, HEALTH_STATES[options.healthAffinity]));
  if (options.avoidHandMadeSlices) addRequirement(spec, NO_HAND_MADE_SLICE);
  if (options.preferWarmSlices) preferWarmSlice(spec, shape);
}

export function addTopologySelector(template: PodTemplate, shape: Shape): void {
  ((template.spec ??= {}).nodeSelector ??= {})[TOPOLOGY_LABEL] ??= shape.name;
}

/** For a kind whose annotations Kueue drops. `annotationOrToleration` reads them back. */
export function repeatAsTolerations({ metadata, spec = {} }: PodTemplate): void {
  for (const key of CARRIED_ANNOTATIONS) {
    const value = metadata?.annotations?.[key]?.trim().toLowerCase();
    if (!value) continue;
    const tolerations = (spec.tolerations ??= []);
    const stored = tolerations.find((toleration) => toleration.key === key);
    if (stored) stored.value = value;
    else tolerations.push({ key, operator: 'Equal', value, effect: 'NoSchedule' });
  }
}

/**
 * Kueue v0.19 finds room for none of a pod that requests nothing, and then retries its group for
 * ever. A request of zero avoids that and reserves nothing.
 */
export function requestSomething({ spec }: PodTemplate): void {
  const [first] = spec?.containers ?? [];
  const isEmpty = ({ resources }: Container): boolean =>
    Object.keys({ ...resources?.requests, ...resources?.limits }).length === 0;
  if (first && [...spec!.containers!, ...(spec?.initContainers ?? [])].every(isEmpty))
    (first.resources ??= {}).requests = { ...NO_CPU };
}

/** We forgive `TPU7X`, but the scheduler compares label values exactly. */
export function respellSelectors(spec: PodSpec, shape: Shape): void {
  respell(spec, ACCELERATOR_LABEL, ACCELERATOR, (value) => value.trim().toLowerCase());
  respell(spec, TOPOLOGY_LABEL, shape.name, normalizeShape);
}

function respell(
  spec: PodSpec,
  label: string,
  right: string,
  normalize: (value: string) => string,
): void {
  const selected = spec.nodeSelector?.[label];
  if (spec.nodeSelector && selected && normalize(selected) === right)
    spec.nodeSelector[label] = right;
  for (const requirement of requiredTerms(spec).flatMap((term) => term.matchExpressions ?? [])) {
    if (requirement.key !== label || !requirement.values) continue;
    requirement.values = requirement.values.map((value) =>
      normalize(value) === right ? right : value,
    );
  }
}

function nodeAffinityOf(spec: PodSpec): NodeAffinity {
  return ((spec.affinity ??= {}).nodeAffinity ??= {});
}

export function health(shape: Shape, states: string[]): Requirement {
  return { key: PARTITION_STATE_LABEL[shape.partitionShape], operator: 'In', values: states };
}

/** Whether the spec has the requirement as `addRequirement` writes it. */
export function hasRequirement(spec: PodSpec | undefined, requirement: Requirement): boolean {
  const terms = requiredTerms(spec);
  const isIn = ({ matchExpressions }: NodeSelectorTerm): boolean | undefined =>
    matchExpressions?.some((each) => isSameRequirement(each, requirement));
  return terms.length > 0 && terms.every(isIn);
}

export function isSameRequirement(a: Requirement, b: Requirement): boolean {
  const text = ({ key, operator, values }: Requirement): string =>
    JSON.stringify([key, operator, values]);
  return text(a) === text(b);
}

/** Leaves a spec alone that has a requirement of its own for that label. */
export function addRequirement(spec: PodSpec, requirement: Requirement): void {
  const mentioned = requirementsOf(spec).some(
    ({ key, values }) => key === requirement.key && values?.[0] !== null,
  );
  if (mentioned) return;
  const required = (nodeAffinityOf(spec).requiredDuringSchedulingIgnoredDuringExecution ??= {});
  if (!required.nodeSelectorTerms?.length) required.nodeSelectorTerms = [{}];
  // Terms are alternatives, so each needs the requirement.
  for (const term of required.nodeSelectorTerms)
    (term.matchExpressions ??= []).push({ ...requirement, values: [...requirement.values!] });
}

export function preferWarmSlice(spec: PodSpec, shape: Shape): void {
  const preferred = (nodeAffinityOf(spec).preferredDuringSchedulingIgnoredDuringExecution ??= []);
  const mentioned = preferred.some(({ preference }) =>
    preference.matchExpressions?.some(({ key }) => key === TOPOLOGY_LABEL),
  );
  if (!mentioned) preferred.push({ weight: WARM_SLICE_WEIGHT, preference: warmSlice(shape) });
}

export function isWarmPreference(
  { weight, preference }: { weight: number; preference: NodeSelectorTerm },
  shape: Shape,
): boolean {
  const { matchExpressions } = warmSlice(shape);
  return (
    weight === WARM_SLICE_WEIGHT &&
    JSON.stringify(preference.matchExpressions, ['key', 'operator', 'values']) ===
      JSON.stringify(matchExpressions)
  );
}

function warmSlice(shape: Shape): NodeSelectorTerm {
  return { matchExpressions: [{ key: TOPOLOGY_LABEL, operator: 'In', values: [shape.name] }] };
}
