import type { Taint } from '../../kube/types.js';
import type { NodeSelectorTerm, Requirement } from '../../workload/pod-template.js';
import type { PodTemplate, Toleration } from '../../workload/pod-template.js';
import type { Flavor, Node } from './types.js';

/** Whether pods of the template may use the Node under this flavor, room aside. */
export function suits(
  node: Node,
  { spec }: PodTemplate,
  flavor: Pick<Flavor, 'spec'> = {},
): boolean {
  const labels = node.metadata.labels ?? {};
  const terms =
    spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const tolerations = [...(spec?.tolerations ?? []), ...(flavor.spec?.tolerations ?? [])];
  const selected = [spec?.nodeSelector, flavor.spec?.nodeLabels].flatMap((selector) =>
    Object.entries(selector ?? {}),
  );
  return (
    isSchedulable(node) &&
    selected.every(([key, value]) => labels[key] === value) &&
    (terms?.some((term) => matches(node, term)) ?? true) &&
    (node.spec?.taints ?? []).every((taint) => isTolerated(taint, tolerations))
  );
}

/** The weights of the template's preferred terms that the Node matches. */
export function preferenceFor(node: Node, { spec }: PodTemplate): number {
  return (spec?.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution ?? [])
    .filter(({ preference }) => matches(node, preference))
    .reduce((sum, { weight }) => sum + weight, 0);
}

function isSchedulable({ spec, status }: Node): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.status === 'True' && !spec?.unschedulable;
}

function matches({ metadata }: Node, term: NodeSelectorTerm): boolean {
  const results = [
    ...(term.matchExpressions ?? []).map((rule) => meets(metadata.labels?.[rule.key], rule)),
    ...(term.matchFields ?? []).map((rule) => meets(metadata.name, rule)),
  ];
  return results.length > 0 && results.every(Boolean);
}

function meets(value: string | undefined, { operator, values = [] }: Requirement): boolean {
  const listed = value !== undefined && values.includes(value);
  const outcomes: Record<string, boolean> = {
    In: listed,
    NotIn: !listed,
    Exists: value !== undefined,
    DoesNotExist: value === undefined,
    Gt: Number(value) > Number(values[0]),
    Lt: Number(value) < Number(values[0]),
  };
  return outcomes[operator] === true;
}

function isTolerated(taint: Taint, tolerations: Toleration[]): boolean {
  if (taint.effect === 'PreferNoSchedule') return true;
  return tolerations.some(
    ({ key, operator, value = '', effect }) =>
      (!key || key === taint.key) &&
      (!effect || effect === taint.effect) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}
