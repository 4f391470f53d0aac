// Kueue assigns each pod a node without regard to pod affinity. Where a required term disagrees, the
// scheduler leaves the pod Pending while its Slice is held.
import { BLOCK_LABEL, SLICE_LABEL } from '../../node/labels.js';
import { type Domain, DOMAINS } from './domains.js';
import { isFields, type Path, valueAt } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import type { Layout } from '../job/layout.js';
import type { SlicePodSet } from '../job/demands.js';
import type { Reader } from '../job/reader.js';

/** The labels that a job's controller gives its pods, and those of them that tell replicas apart. */
const CONTROLLER_LABEL =
  /^(job-name$|controller-uid$|(batch\.kubernetes|(jobset|leaderworkerset)\.sigs\.k8s|ray)\.io\/)/;
const REPLICA_LABEL =
  /(^|\/)(job-name|controller-uid|job-key|job-index|group-key|group-index|worker-group-replica-(name|index))$/;
const FIX = 'remove this term, since each replica gets a Slice of its own anyway';

interface Placed {
  layout: Layout;
  podSet: SlicePodSet;
  replicas: number;
}

/** Which of the demand's own pods a term selects. */
interface Reach {
  ownReplica: boolean;
  otherReplicas: boolean;
}

export function podAffinityFindings(placed: Placed, job: Reader): Finding[] {
  const { path, request } = placed.podSet;
  const judges = { podAffinity: affinityFinding, podAntiAffinity: antiAffinityFinding };
  return Object.entries(judges).flatMap(([field, judge]) =>
    job
      .items([...path, 'spec', 'affinity', field, 'requiredDuringSchedulingIgnoredDuringExecution'])
      .flatMap((term) => {
        const key = valueAt(job.object, [...term, 'topologyKey']);
        const domain =
          key === SLICE_LABEL ? { name: 'Slice', chips: request.shape.chips } : DOMAINS.get(key);
        return (domain && judge(term, domain, reachOf(term, placed, job), placed)) ?? [];
      }),
  );
}

function affinityFinding(
  term: Path,
  domain: Domain,
  reach: Reach,
  { layout, podSet }: Placed,
): Finding | undefined {
  const { shape } = podSet.request;
  if (!reach.ownReplica) {
    const message = `Kueue picks the nodes without regard to this affinity, so these pods would never be scheduled outside the ${domain.name} of the pods that it selects; remove this term`;
    return warning(term, message);
  }
  if (shape.chips > domain.chips) {
    const cause = `this affinity holds the pods to one ${domain.name}, and ${shape.name} needs more, so some would never be scheduled`;
    return removable(error, term, cause);
  }
  if (!reach.otherReplicas) return undefined;
  const cause = `this affinity holds all replicas to one ${domain.name}, and Kueue may put them on several, where some would never be scheduled`;
  if (domain !== DOMAINS.get(BLOCK_LABEL)) return removable(error, term, cause);
  // The pods of one Workload are in one block already.
  return layout.workloadPerReplica && warning(term, `${cause}; ${FIX}`);
}

function antiAffinityFinding(
  term: Path,
  domain: Domain,
  reach: Reach,
  { podSet }: Placed,
): Finding | undefined {
  const { shape, tpusPerPod } = podSet.request;
  if (reach.ownReplica && Math.min(shape.chips, domain.chips) > tpusPerPod) {
    const cause = `this anti-affinity allows one pod in a ${domain.name}, and ${shape.name} has several there, so the others would never be scheduled`;
    return removable(error, term, cause);
  }
  if (shape.chips >= domain.chips) return undefined;
  const rival = reach.otherReplicas ? 'two replicas' : 'this job and another';
  const cause = `Kueue may put ${rival} of ${shape.name} on one ${domain.name}, and this anti-affinity would then keep one from being scheduled`;
  return removable(reach.otherReplicas ? error : warning, term, cause);
}

function removable(finding: typeof error, term: Path, cause: string): Finding {
  return { ...finding(term, `${cause}; ${FIX}`), mend: { cause } };
}

function reachOf(term: Path, placed: Placed, job: Reader): Reach {
  const selector = [...term, 'labelSelector'];
  const namespaces = job.values([...term, 'namespaces']);
  const isElsewhere =
    namespaces.length > 0 &&
    !job.has([...term, 'namespaceSelector']) &&
    !namespaces.includes(valueAt(job.object, ['metadata', 'namespace']));
  if (!job.has(selector) || isElsewhere) return { ownReplica: false, otherReplicas: false };

  const labels = valueAt(job.object, [...selector, 'matchLabels']);
  const reaches = [
    ...Object.entries(isFields(labels) ? labels : {}).map(([key, value]) =>
      reachOfRequirement(key, 'In', [value], placed, job),
    ),
    ...job.items([...selector, 'matchExpressions']).map((path) => {
      const [key, operator] = ['key', 'operator'].map((field) =>
        valueAt(job.object, [...path, field]),
      );
      return reachOfRequirement(key, operator, job.values([...path, 'values']), placed, job);
    }),
    ...job
      .values([...term, 'matchLabelKeys'])
      .map((key) => ({ ownReplica: true, otherReplicas: !matches(REPLICA_LABEL, key) })),
    ...job
      .values([...term, 'mismatchLabelKeys'])
      .map((key) => ({ ownReplica: false, otherReplicas: matches(REPLICA_LABEL, key) })),
  ];
  return {
    ownReplica: reaches.every(({ ownReplica }) => ownReplica),
    otherReplicas: placed.replicas > 1 && reaches.every(({ otherReplicas }) => otherReplicas),
  };
}

/** A controller's labels are not in the template. Their values are made from the job's names. */
function reachOfRequirement(
  key: unknown,
  operator: unknown,
  values: unknown[],
  { layout, podSet }: Placed,
  job: Reader,
): Reach {
  const written = typeof key === 'string' ? podSet.template.metadata?.labels?.[key] : undefined;
  const isControllers = written === undefined && matches(CONTROLLER_LABEL, key);
  const name = job.name(['metadata', 'name']);
  if (isControllers && operator === 'NotIn')
    return { ownReplica: false, otherReplicas: matches(REPLICA_LABEL, key) };
  const isOwnName = (value: unknown): boolean =>
    value === layout.name || (typeof value === 'string' && `${value}-`.startsWith(`${name}-`));
  const isListed = isControllers ? values.some(isOwnName) : values.includes(written);
  const exists = isControllers || written !== undefined;
  const results = new Map<unknown, boolean>([
    ['In', isListed],
    ['NotIn', !isListed],
    ['Exists', exists],
    ['DoesNotExist', !exists],
  ]);
  const selects = results.get(operator) ?? false;
  return { ownReplica: selects, otherReplicas: selects };
}

function matches(pattern: RegExp, key: unknown): boolean {
  return typeof key === 'string' && pattern.test(key);
}
