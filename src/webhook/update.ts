import { isDeepStrictEqual } from 'node:util';
import { PARTITION_STATE_LABEL } from '../node/labels.js';
import type { Shape } from '../slice/shape.js';
import { counted } from '../text/wording.js';
import { type PodTemplate, requirementsOf } from '../workload/pod-template.js';
import {
  MIN_REPLICAS_ANNOTATION,
  readMinReplicas,
  readRecovery,
  RECOVERY_ANNOTATION,
} from '../workload/recovery.js';
import { SHAPE_ANNOTATION } from '../workload/request.js';
import { annotationPath, type Fields, fieldName, type Path, setAt, valueAt } from './job/fields.js';
import { error, type Finding, isError, sentence, warning } from './findings.js';
import { type Layout, scopeOf } from './job/layout.js';
import {
  differsOnlyInSpelling,
  dropAdditions,
  keepAdditions,
  keepAdmission,
} from './edits/kept-fields.js';
import { ADMITTED_WORKLOAD, QUEUE_LABEL } from './keys.js';
import type { JobKind } from './kinds.js';
import { annotationOf, asksForSlices, demandsOf, type JobDemand } from './job/demands.js';
import { copyOf, emptyingCount, mutate, type Mutation, writeBoundedReplicas } from './mutate.js';
import type { WebhookOptions } from '../config/policy.js';
import { isAdmitted, isQueued } from './job/ownership.js';
import { Reader } from './job/reader.js';

type Update = Pick<Mutation, 'object' | 'findings'>;

/** A demand in one version of a job. */
interface Version extends JobDemand {
  shape?: Shape;
  /** Equal for two versions that need the same additions. */
  needs: string;
}

function versionsOf(kind: JobKind, object: Fields, options: WebhookOptions): Version[] {
  const job = new Reader(object);
  return demandsOf(kind, job, options).map(({ layout, podSets }) => {
    const requests = podSets.map(({ request }) =>
      request.kind === 'slices' ? [request.shape.name, request.tpusPerPod] : [],
    );
    const needs = JSON.stringify([requests, emptyingCount(kind, layout) !== undefined]);
    return { layout, podSets, shape: podSets.find(asksForSlices)?.request.shape, needs };
  });
}

function templateAt(object: Fields, path: Path): PodTemplate & Fields {
  return valueAt(object, path) as PodTemplate & Fields;
}

/**
 * Judges the update of a queued job. A demand that asks for what it did before keeps the additions
 * that it has, and is refused only for what is new. Any other is treated as on create.
 */
export function mutateUpdate(
  kind: JobKind,
  object: Fields,
  old: Fields,
  options: WebhookOptions,
): Update {
  if (!isQueued(kind, old)) return mutateNewlyQueued(kind, object, options);
  const before = new Map(versionsOf(kind, old, options).map((each) => [each.layout.name, each]));
  const pairs = versionsOf(kind, object, options).map((now) => ({
    now,
    was: before.get(now.layout.name),
  }));
  const changed = pairs.filter(({ now, was }) => now.needs !== was?.needs);

  const result = copyOf(object);
  for (const { now, was } of changed)
    for (const { path } of now.podSets)
      if (was?.shape)
        dropAdditions(templateAt(result, path), { from: was.shape, to: now.shape }, options);
  const fresh = mutate(kind, copyOf(result), options);
  const isSuspended = kind.suspend !== undefined && valueAt(object, kind.suspend) === true;
  for (const { now, was } of pairs) {
    if (now.needs === was?.needs) keepDemand(kind, result, old, now, was);
    else takeDemand(result, fresh.object, now);
    if (was && !isSuspended) keepRunning(result, old, now, was);
  }
  keepOutsideTemplates(kind, result, old);

  const wasAdmitted = isAdmitted(kind, old);
  // Kueue restores a job's templates as it stops the job, and an eviction must never be refused.
  if (wasAdmitted && isSuspended) return { object: result, findings: [] };
  const known = knownFindings(mutate(kind, old, options).findings, [...before.values()], pairs);
  const findings = [
    ...fresh.findings.filter((finding) => !known.has(sentence(finding))),
    ...pairs.flatMap(({ now, was }) => (was ? unseenEdits(kind, now, was, wasAdmitted) : [])),
  ];
  return { object: findings.some(isError) ? object : result, findings };
}

/** The old job's findings, but for those of a demand that has changed, as they would read now. */
function knownFindings(
  findings: Finding[],
  before: Version[],
  pairs: { now: Version; was?: Version }[],
): Set<string> {
  const scopes = before.map((was) => ({ was, scope: scopeOf(was.layout) }));
  const successors = new Map(pairs.map(({ now, was }) => [was, now]));
  return new Set(
    findings.flatMap((finding) => {
      const owner = scopes.find(({ scope }) => scope.every((key, at) => finding.path[at] === key));
      if (!owner) return sentence(finding);
      const now = successors.get(owner.was);
      if (now?.needs !== owner.was.needs) return [];
      // A group moves up in its list when one before it is removed.
      return sentence(finding).replaceAll(fieldName(owner.scope), fieldName(scopeOf(now.layout)));
    }),
  );
}

function keepOutsideTemplates(kind: JobKind, result: Fields, old: Fields): void {
  // `kubectl replace` drops the field, and KubeRay takes that for a new cluster.
  if (kind.suspend && valueAt(old, kind.suspend) === false && !valueAt(result, kind.suspend))
    setAt(result, kind.suspend, false);
  kind.keep?.(result, old);
  if (old.spec && differsOnlyInSpelling(result.spec, old.spec)) result.spec = old.spec;
}

function takeDemand(result: Fields, fresh: Fields, { layout, podSets, shape }: Version): void {
  for (const { path } of podSets) Object.assign(templateAt(result, path), templateAt(fresh, path));
  if (shape) writeBoundedReplicas(layout, result);
}

function keepDemand(kind: JobKind, result: Fields, old: Fields, now: Version, was: Version): void {
  const { layout, podSets, shape } = now;
  if (!shape) return;
  const state = PARTITION_STATE_LABEL[shape.partitionShape];
  for (const [index, { path }] of podSets.entries()) {
    const template = templateAt(result, path);
    const stored = was.podSets[index]!.template;
    keepAdditions(template, stored, shape);
    // A job that was queued after its creation has its health as a selector.
    const selected = stored.spec?.nodeSelector?.[state];
    if (selected && kind.immutable && !mentions(template, state))
      setAt(template, ['spec', 'nodeSelector', state], selected);
  }
  const written = (object: Fields, { replicas }: Layout): unknown =>
    replicas && valueAt(object, replicas.path);
  if (written(result, layout) !== written(old, was.layout)) writeBoundedReplicas(layout, result);
}

function mentions(template: PodTemplate, label: string): boolean {
  return requirementsOf(template.spec).some(({ key }) => key === label);
}

function keepRunning(result: Fields, old: Fields, now: Version, was: Version): void {
  for (const [index, { path }] of now.podSets.entries()) {
    const stored = was.podSets[index];
    if (stored && annotationOf(stored, ADMITTED_WORKLOAD) !== undefined)
      keepAdmission(templateAt(result, path), templateAt(old, stored.path));
  }
}

/**
 * Kueue makes a new Workload when a job's pods or containers change, but not for an annotation.
 * When it stops a running job, it also puts the old annotations back. In both cases slicegate would
 * go on reading the old value from the Workload.
 */
function unseenEdits(kind: JobKind, now: Version, was: Version, wasAdmitted: boolean): Finding[] {
  const podsOf = ({ layout }: Version): unknown[] => [layout.size?.value, layout.replicas?.value];
  const isRemade = !wasAdmitted && !isDeepStrictEqual(podsOf(now), podsOf(was));
  const podSet = now.podSets.findLast(asksForSlices) ?? now.podSets.at(-1);
  if (kind.workloadPerPod || kind.isRuntime || isRemade || !podSet) return [];
  if (now.podSets.some(({ request }) => request.kind === 'invalid')) return [];
  const recoveryOf = ({ shape, podSets }: Version): string | undefined =>
    shape && podSets.some(({ template: { metadata } }) => readRecovery({ metadata }) === 'repair')
      ? 'repair'
      : 'evict';
  const leastOf = ({ shape, podSets }: Version): string => {
    const least = shape && readMinReplicas({ metadata: podSets.at(-1)?.template.metadata });
    return least ? counted(least, 'replica') : 'all replicas';
  };
  const edits = [
    [SHAPE_ANNOTATION, was.shape?.name ?? 'no Slice', now.shape?.name ?? 'no Slice'],
    [RECOVERY_ANNOTATION, recoveryOf(was), recoveryOf(now)],
    [MIN_REPLICAS_ANNOTATION, leastOf(was), leastOf(now)],
  ];
  return edits
    .filter(([, before, after]) => before !== after)
    .map(([key, before, after]) =>
      error(
        annotationPath(podSet.path, key!),
        `Kueue would keep the Workload that asks for ${before}; to change that to ${after}, delete the ${kind.kind} and create it again`,
      ),
    );
}

/** A job that gets its queue label by an update, when parts of its pod specs may be immutable. */
function mutateNewlyQueued(kind: JobKind, object: Fields, options: WebhookOptions): Update {
  const mutation = mutate(kind, object, options);
  if (mutation.findings.some(isError)) return mutation;
  const findings = [...mutation.findings];
  const label = ['metadata', 'labels', QUEUE_LABEL];
  const recreate = `delete the ${kind.kind} and create it again with this label`;
  for (const { podSets, shape } of versionsOf(kind, object, options)) {
    if (!shape) continue;
    for (const { path } of podSets) {
      const template = templateAt(mutation.object, path);
      const refused = undoImmutable(kind, template, templateAt(object, path));
      const state = PARTITION_STATE_LABEL[shape.partitionShape];
      if (refused.includes('tolerations')) {
        const message = `the shape must be added to the pod spec, which can no longer change; ${recreate}`;
        return { object, findings: [error(label, message)] };
      }
      if (!refused.includes('affinity') || mentions(template, state)) continue;
      const canSelect = !kind.immutable?.includes('nodeSelector');
      if (canSelect) setAt(template, ['spec', 'nodeSelector', state], 'HEALTHY');
      const effect = canSelect
        ? 'only HEALTHY partitions are selected'
        : 'Kueue may pick unhealthy partitions';
      findings.push(
        warning(
          label,
          `the pods' affinity can no longer change, so ${effect}; to avoid that, ${recreate}`,
        ),
      );
    }
  }
  return { object: mutation.object, findings };
}

/** Returns the parts that it had to put back. */
function undoImmutable(kind: JobKind, template: PodTemplate, sent: PodTemplate): string[] {
  const spec = (template.spec ?? {}) as Fields;
  const refused = (kind.immutable ?? []).filter(
    (part) => !isDeepStrictEqual(spec[part], sent.spec?.[part]),
  );
  for (const part of refused) {
    if (sent.spec?.[part] === undefined) delete spec[part];
    else spec[part] = structuredClone(sent.spec[part]);
  }
  return refused;
}
