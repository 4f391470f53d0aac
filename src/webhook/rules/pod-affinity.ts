// Kueue assigns each pod a node without regard to pod affinity. Where a required term disagrees, the
// scheduler leaves the pod Pending while its Slice is held.
import { isDeepStrictEqual } from 'node:util';
import { BLOCK_LABEL, SLICE_LABEL } from '../../node/labels.js';
import type { Shape } from '../../slice/shape.js';
import { type Domain, DOMAINS } from './domains.js';
import { isFields, type Path, valueAt } from '../job/fields.js';
import { error, type Finding, warning } from '../findings.js';
import type { Layout } from '../job/layout.js';
import type { SlicePodSet } from '../job/demands.js';
import type { PodLabels } from '../job/pod-labels.js';
import type { Reader } from '../job/reader.js';
import { podsPerSlice } from './size.js';

const FIX = 'remove this term, since each replica gets a Slice of its own anyway';

/** The pods of a demand that are on Slices. The leader's pod set comes first. */
interface Placed {
  layout: Layout;
  podSets: SlicePodSet[];
  replicas: number;
  podLabels: PodLabels | undefined;
}

interface Pod {
  template: Path;
  replica: number;
  /** How many of its Slice's chips the pods before it use. */
  firstChip: number;
  labels: Map<unknown, unknown>;
}

/** One term, with the pods that have it. */
interface Term {
  path: Path;
  domain: Domain;
  shape: Shape;
  carriers: Pod[];
  /** Each pod of this template, with each pod that its term selects. */
  pairs: [carrier: Pod, selected: Pod][];
}

export function podAffinityFindings(placed: Placed, job: Reader): Finding[] {
  const judges = { podAffinity: affinityFinding, podAntiAffinity: antiAffinityFinding };
  let pods: Pod[] | undefined;
  return placed.podSets.flatMap(({ path: template, request: { shape } }) =>
    Object.entries(judges).flatMap(([field, judge]) => {
      const terms = ['spec', 'affinity', field, 'requiredDuringSchedulingIgnoredDuringExecution'];
      return job.items([...template, ...terms]).flatMap((path) => {
        const key = valueAt(job.object, [...path, 'topologyKey']);
        const domain =
          key === SLICE_LABEL ? { name: 'Slice', chips: shape.chips } : DOMAINS.get(key);
        if (!domain) return [];
        const all = (pods ??= samplePods(placed, job));
        const isSame = (other: unknown): boolean =>
          isDeepStrictEqual(other, valueAt(job.object, path));
        const carriers = all.filter(
          (pod) =>
            pod.template === template || job.values([...pod.template, ...terms]).some(isSame),
        );
        const selects = selectorOf(path, job);
        const pairs = all
          .filter((pod) => pod.template === template)
          .flatMap((a) => all.filter((b) => selects(a, b)).map((b): [Pod, Pod] => [a, b]));
        return judge({ path, domain, shape, carriers, pairs }, placed.layout) ?? [];
      });
    }),
  );
}

/** The first pods and the last, of two replicas, stand for all. */
function samplePods({ layout, podSets, replicas, podLabels }: Placed, job: Reader): Pod[] {
  const [first, rest] = [podSets[0]!, podSets.at(-1)!];
  const last = podsPerSlice(podSets) - 1;
  const ranks = [...new Set([0, 1, 2, last])].filter((rank) => rank <= last);
  // A leader with no TPUs has the index 0, and is on no Slice.
  const offset = layout.leaderTemplate && first.path !== layout.leaderTemplate ? 1 : 0;
  const names = { job: job.name(['metadata', 'name']), podSet: layout.name };
  return (replicas > 1 ? [0, 1] : [0]).flatMap((replica) =>
    ranks.map((rank) => {
      const { path, template } = rank === 0 ? first : rest;
      const given = podLabels?.({ ...names, replica, index: rank + offset });
      return {
        template: path,
        replica,
        firstChip: rank && first.request.tpusPerPod + (rank - 1) * rest.request.tpusPerPod,
        labels: new Map(Object.entries({ ...template.metadata?.labels, ...given })),
      };
    }),
  );
}

function affinityFinding(term: Term, layout: Layout): Finding | undefined {
  const { path, domain, shape, carriers, pairs } = term;
  const own = pairs.filter(([a, b]) => a.replica === b.replica);
  if (own.length === 0) {
    const message = `Kueue picks the nodes without regard to this affinity, so these pods would never be scheduled outside the ${domain.name} of the pods that it selects; remove this term`;
    return warning(path, message);
  }
  // A selected pod that lacks the term is scheduled freely, and the others can join it there.
  const isAnchored = (pod: Pod): boolean =>
    own.some(([a, b]) => a === pod && !carriers.includes(b) && sharesDomain(a, b, domain));
  if (own.every(([pod]) => isAnchored(pod))) return undefined;
  if (own.some(([a, b]) => !sharesDomain(a, b, domain))) {
    const cause = `this affinity holds the pods to one ${domain.name}, and ${shape.name} needs more, so some would never be scheduled`;
    return removable(error, path, cause);
  }
  if (own.length === pairs.length) return undefined;
  const cause = `this affinity holds all replicas to one ${domain.name}, and Kueue may put them on several, where some would never be scheduled`;
  if (domain !== DOMAINS.get(BLOCK_LABEL)) return removable(error, path, cause);
  // The pods of one Workload are in one block already.
  return layout.workloadPerReplica && warning(path, `${cause}; ${FIX}`);
}

function antiAffinityFinding({ path, domain, shape, pairs }: Term): Finding | undefined {
  if (pairs.some(([a, b]) => a !== b && a.replica === b.replica && sharesDomain(a, b, domain))) {
    const cause = `this anti-affinity allows one pod in a ${domain.name}, and ${shape.name} has several there, so the others would never be scheduled`;
    return removable(error, path, cause);
  }
  if (shape.chips >= domain.chips) return undefined;
  const selectsReplicas = pairs.some(([a, b]) => a.replica !== b.replica);
  const rival = selectsReplicas ? 'two replicas' : 'this job and another';
  const cause = `Kueue may put ${rival} of ${shape.name} on one ${domain.name}, and this anti-affinity would then keep one from being scheduled`;
  return removable(selectsReplicas ? error : warning, path, cause);
}

/** For two pods of one replica, which Kueue places in the order of their indexes. */
function sharesDomain(a: Pod, b: Pod, { chips }: Domain): boolean {
  return Math.floor(a.firstChip / chips) === Math.floor(b.firstChip / chips);
}

function removable(finding: typeof error, term: Path, cause: string): Finding {
  return { ...finding(term, `${cause}; ${FIX}`), mend: { cause } };
}

function selectorOf(term: Path, job: Reader): (carrier: Pod, pod: Pod) => boolean {
  const selector = [...term, 'labelSelector'];
  const namespaces = job.values([...term, 'namespaces']);
  const isElsewhere =
    namespaces.length > 0 &&
    !job.has([...term, 'namespaceSelector']) &&
    !namespaces.includes(valueAt(job.object, ['metadata', 'namespace']));
  if (!job.has(selector) || isElsewhere) return () => false;

  const written = valueAt(job.object, [...selector, 'matchLabels']);
  const matchLabels = Object.entries(isFields(written) ? written : {});
  const expressions = job.items([...selector, 'matchExpressions']).map((path) => ({
    key: valueAt(job.object, [...path, 'key']),
    operator: valueAt(job.object, [...path, 'operator']),
    values: job.values([...path, 'values']),
  }));
  const alike = job.values([...term, 'matchLabelKeys']);
  const unlike = job.values([...term, 'mismatchLabelKeys']);
  // Kubernetes ignores those of the last two kinds of key that the pod with the term lacks.
  return ({ labels: own }, { labels }) =>
    matchLabels.every(([key, value]) => labels.get(key) === value) &&
    expressions.every(({ key, operator, values }) => meets(labels.get(key), operator, values)) &&
    alike.every((key) => !own.has(key) || own.get(key) === labels.get(key)) &&
    unlike.every((key) => !own.has(key) || own.get(key) !== labels.get(key));
}

function meets(value: unknown, operator: unknown, values: unknown[]): boolean {
  if (operator === 'In' || operator === 'NotIn')
    return values.includes(value) === (operator === 'In');
  return operator === (value === undefined ? 'DoesNotExist' : 'Exists');
}
