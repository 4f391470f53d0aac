import { ACCELERATOR_LABEL, PARTITION_STATE_LABEL, TOPOLOGY_LABEL } from '../node/labels.js';
import { ACCELERATOR, normalizeShape, type Shape } from '../slice/shape.js';
import {
  type NodeAffinity,
  type PodSpec,
  type PodTemplate,
  requiredTerms,
  requirementsOf,
} from '../workload/pod-template.js';
import { SHAPE_ANNOTATION } from '../workload/request.js';
import { GROUP_NAME, POD_INDEX_OFFSET } from './keys.js';
import type { WebhookOptions } from './options.js';

const HEALTH_STATES = { HEALTHY: ['HEALTHY'], HEALTHY_AND_DEGRADED: ['HEALTHY', 'DEGRADED'] };
const WARM_SLICE_WEIGHT = 100;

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
  respell(spec, ACCELERATOR_LABEL, ACCELERATOR, (value) => value.trim().toLowerCase());
  respell(spec, TOPOLOGY_LABEL, shape.name, normalizeShape);
  (spec.nodeSelector ??= {})[ACCELERATOR_LABEL] ??= ACCELERATOR;
  requireHealth(spec, shape, HEALTH_STATES[options.healthAffinity]);
  if (options.preferWarmSlices) preferWarmSlice(spec, shape);
}

export function addTopologySelector(template: PodTemplate, shape: Shape): void {
  ((template.spec ??= {}).nodeSelector ??= {})[TOPOLOGY_LABEL] ??= shape.name;
}

/** We forgive `TPU7X`, but the scheduler compares label values exactly. */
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

function requireHealth(spec: PodSpec, shape: Shape, states: string[]): void {
  const key = PARTITION_STATE_LABEL[shape.partitionShape];
  const mentioned = requirementsOf(spec).some(
    (requirement) => requirement.key === key && requirement.values?.[0] !== null,
  );
  if (mentioned) return;
  const required = (nodeAffinityOf(spec).requiredDuringSchedulingIgnoredDuringExecution ??= {});
  if (!required.nodeSelectorTerms?.length) required.nodeSelectorTerms = [{}];
  // Terms are alternatives, so each needs the requirement.
  for (const term of required.nodeSelectorTerms)
    (term.matchExpressions ??= []).push({ key, operator: 'In', values: [...states] });
}

function preferWarmSlice(spec: PodSpec, shape: Shape): void {
  const preferred = (nodeAffinityOf(spec).preferredDuringSchedulingIgnoredDuringExecution ??= []);
  const mentioned = preferred.some(({ preference }) =>
    preference.matchExpressions?.some(({ key }) => key === TOPOLOGY_LABEL),
  );
  if (mentioned) return;
  preferred.push({
    weight: WARM_SLICE_WEIGHT,
    preference: {
      matchExpressions: [{ key: TOPOLOGY_LABEL, operator: 'In', values: [shape.name] }],
    },
  });
}
