import type { Quantity } from '../node/quantity.js';
import { parseQuantity } from '../node/quantity.js';
import { TPU_RESOURCE } from '../node/resources.js';

type Amounts = Record<string, Quantity | undefined>;

export interface Container {
  name?: string;
  restartPolicy?: string;
  resources?: { limits?: Amounts; requests?: Amounts };
}

export interface Requirement {
  key: string;
  operator: string;
  values?: string[];
}

export interface NodeSelectorTerm {
  matchExpressions?: Requirement[];
  matchFields?: Requirement[];
}

export interface NodeAffinity {
  requiredDuringSchedulingIgnoredDuringExecution?: { nodeSelectorTerms?: NodeSelectorTerm[] };
  preferredDuringSchedulingIgnoredDuringExecution?: {
    weight: number;
    preference: NodeSelectorTerm;
  }[];
}

export interface Toleration {
  key?: string;
  operator?: string;
  value?: string;
  effect?: string;
}

export interface PodSpec {
  containers?: Container[];
  initContainers?: Container[];
  nodeName?: string;
  nodeSelector?: Record<string, string>;
  affinity?: { nodeAffinity?: NodeAffinity };
  tolerations?: Toleration[];
  schedulingGates?: { name: string }[];
  resourceClaims?: { name: string }[];
}

export interface PodTemplate {
  metadata?: { labels?: Record<string, string>; annotations?: Record<string, string> };
  spec?: PodSpec;
}

export function tpuQuantityOf({ resources }: Container): Quantity | undefined {
  return resources?.limits?.[TPU_RESOURCE] ?? resources?.requests?.[TPU_RESOURCE];
}

export function tpusPerPod(spec: PodSpec | undefined): number {
  return totalOf(spec, tpuQuantityOf);
}

/** What the scheduler sets aside of a resource for one pod. A limit stands in for a missing request. */
export function requestOf(spec: PodSpec | undefined, name: string): number {
  return totalOf(spec, ({ resources }) => resources?.requests?.[name] ?? resources?.limits?.[name]);
}

/**
 * Containers and sidecars add up, and an init container counts only if it needs more. NaN if a
 * quantity is unreadable.
 */
function totalOf(
  spec: PodSpec | undefined,
  quantityOf: (container: Container) => Quantity | undefined,
): number {
  const amountOf = (container: Container): number => parseQuantity(quantityOf(container) ?? 0);
  let sidecars = 0;
  let initPeak = 0;
  for (const container of spec?.initContainers ?? []) {
    if (container.restartPolicy === 'Always') sidecars += amountOf(container);
    else initPeak = Math.max(initPeak, sidecars + amountOf(container));
  }
  const running = (spec?.containers ?? []).reduce(
    (sum, container) => sum + amountOf(container),
    sidecars,
  );
  return Math.max(running, initPeak);
}

/** A node must match one of these, besides the selector. */
export function requiredTerms(spec: PodSpec | undefined): NodeSelectorTerm[] {
  return (
    spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution
      ?.nodeSelectorTerms ?? []
  );
}

/** All that the selector and the required affinity say about node labels. */
export function requirementsOf(spec: PodSpec | undefined): Requirement[] {
  return [
    ...Object.entries(spec?.nodeSelector ?? {}).map(([key, value]) => ({
      key,
      operator: 'In',
      values: [value],
    })),
    ...requiredTerms(spec).flatMap((term) => term.matchExpressions ?? []),
  ];
}

/** Whether the pods may run on a node whose label `key` is `value`, going by that label alone. */
export function allowsLabel(spec: PodSpec | undefined, key: string, value: string): boolean {
  const allows = (requirement: Requirement): boolean => {
    if (requirement.key !== key) return true;
    const listed = requirement.values?.includes(value) ?? false;
    if (requirement.operator === 'In') return listed;
    return requirement.operator === 'NotIn' ? !listed : requirement.operator !== 'DoesNotExist';
  };
  const terms = requiredTerms(spec);
  if ((spec?.nodeSelector?.[key] ?? value) !== value) return false;
  return terms.length === 0 || terms.some((term) => (term.matchExpressions ?? []).every(allows));
}
