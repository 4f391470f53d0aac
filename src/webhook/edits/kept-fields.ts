// Applying a manifest again replaces lists and selectors whole, which drops what we and Kueue wrote
// into them. These put it back from the stored object, and not from today's rules or flags, so that
// a job which another release or Google's controller prepared stays exactly as it is.
import { isDeepStrictEqual } from 'node:util';
import { ACCELERATOR_LABEL } from '../../node/labels.js';
import type { Shape } from '../../slice/shape.js';
import {
  type NodeSelectorTerm,
  type PodSpec,
  type PodTemplate,
  requiredTerms,
} from '../../workload/pod-template.js';
import { parseQuantity } from '../../node/quantity.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';
import {
  addRequirement,
  CARRIED_ANNOTATIONS,
  hasRequirement,
  health,
  HEALTH_STATES,
  isSameRequirement,
  isWarmPreference,
  NO_CPU,
  NO_HAND_MADE_SLICE,
  preferWarmSlice,
  requestSomething,
  repeatAsTolerations,
  respellSelectors,
} from './additions.js';
import { type Fields, isFields, setAt, valueAt } from '../job/fields.js';
import {
  GROUP_NAME,
  POD_INDEX_OFFSET,
  REQUIRED_TOPOLOGY,
  RUN_SIZE,
  RUN_TOPOLOGY,
  SKIP_GKE_CHECK,
} from '../keys.js';
import type { WebhookOptions } from '../../config/policy.js';

const KUEUE_PREFIX = 'kueue.x-k8s.io/';
const PLACEMENT = [REQUIRED_TOPOLOGY, RUN_TOPOLOGY, RUN_SIZE, GROUP_NAME];

/** Gives `template` the additions that `old`, which asked for the same Slice, was stored with. */
export function keepAdditions(template: PodTemplate, old: PodTemplate, shape: Shape): void {
  const had = old.metadata?.annotations ?? {};
  if (had[REQUIRED_TOPOLOGY] === undefined) return;
  const annotations = ((template.metadata ??= {}).annotations ??= {});
  for (const key of [SHAPE_ANNOTATION, ...PLACEMENT, SKIP_GKE_CHECK])
    if (had[key] !== undefined) annotations[key] = had[key];
  if (GROUP_NAME in had && !(POD_INDEX_OFFSET in had)) delete annotations[POD_INDEX_OFFSET];

  keepSelectors((template.spec ??= {}), old.spec ?? {}, shape);
  keepWorkarounds(template, old.spec ?? {});
}

function keepWorkarounds(template: PodTemplate, { tolerations, containers }: PodSpec): void {
  if (tolerations?.some(({ key }) => key === SHAPE_ANNOTATION)) repeatAsTolerations(template);
  if (isDeepStrictEqual(containers?.[0]?.resources?.requests, NO_CPU)) requestSomething(template);
}

function keepSelectors(spec: PodSpec, old: PodSpec, shape: Shape): void {
  respellSelectors(spec, shape);
  const accelerator = old.nodeSelector?.[ACCELERATOR_LABEL];
  if (accelerator) (spec.nodeSelector ??= {})[ACCELERATOR_LABEL] ??= accelerator;
  const healths = Object.values(HEALTH_STATES).map((states) => health(shape, states));
  for (const requirement of [...healths, NO_HAND_MADE_SLICE])
    if (hasRequirement(old, requirement)) addRequirement(spec, requirement);
  const preferred = old.affinity?.nodeAffinity?.preferredDuringSchedulingIgnoredDuringExecution;
  if (preferred?.some((term) => isWarmPreference(term, shape))) preferWarmSlice(spec, shape);
}

/**
 * Takes out the additions for the shape `from`, which an edit in place leaves behind. Nothing marks
 * an affinity as ours, so it goes only if we may have written it, and it does not suit the shape `to`.
 */
export function dropAdditions(
  { metadata, spec }: PodTemplate,
  { from, to }: { from: Shape; to: Shape | undefined },
  options: WebhookOptions,
): void {
  const isEditedInPlace = metadata?.annotations?.[REQUIRED_TOPOLOGY] !== undefined;
  for (const key of PLACEMENT) delete metadata?.annotations?.[key];
  if (spec?.tolerations)
    spec.tolerations = spec.tolerations.filter(({ key }) => !CARRIED_ANNOTATIONS.includes(key!));
  const affinity = spec?.affinity?.nodeAffinity;
  if (!affinity || from.name === to?.name) return;
  if (affinity.preferredDuringSchedulingIgnoredDuringExecution)
    affinity.preferredDuringSchedulingIgnoredDuringExecution =
      affinity.preferredDuringSchedulingIgnoredDuringExecution.filter(
        (term) => !isWarmPreference(term, from),
      );
  if (from.partitionShape !== to?.partitionShape)
    dropRequirements(spec, { from, to, isEditedInPlace }, options);
}

function dropRequirements(
  spec: PodSpec,
  { from, to, isEditedInPlace }: { from: Shape; to: Shape | undefined; isEditedInPlace: boolean },
  options: WebhookOptions,
): void {
  // The flag may have had its other value when the job was stored.
  const states = isEditedInPlace
    ? Object.values(HEALTH_STATES)
    : [HEALTH_STATES[options.healthAffinity]];
  const wasStrict = isEditedInPlace && hasRequirement(spec, health(from, HEALTH_STATES.HEALTHY));
  const ours = [
    ...states.map((allowed) => health(from, allowed)),
    ...(options.avoidHandMadeSlices ? [NO_HAND_MADE_SLICE] : []),
  ].filter((requirement) => hasRequirement(spec, requirement));
  for (const term of requiredTerms(spec))
    term.matchExpressions &&= term.matchExpressions.filter(
      (each) => !ours.some((requirement) => isSameRequirement(each, requirement)),
    );
  // A term with no requirement matches no node.
  if (requiredTerms(spec).every(isEmptyTerm))
    delete spec.affinity!.nodeAffinity!.requiredDuringSchedulingIgnoredDuringExecution;
  // The stricter one may be the user's own, so it follows the shape.
  if (wasStrict && to) addRequirement(spec, health(to, HEALTH_STATES.HEALTHY));
}

function isEmptyTerm({ matchExpressions, matchFields }: NodeSelectorTerm): boolean {
  return !matchExpressions?.length && !matchFields?.length;
}

/**
 * Gives a running job's template what Kueue wrote into `old` when it started the job. Without that,
 * JobSet refuses the update, and KubeRay starts new pods that Kueue does not place. Selectors and
 * tolerations that the user has removed come back too, as they would at Kueue's next eviction.
 */
export function keepAdmission(template: Fields, old: Fields): void {
  for (const path of [
    ['metadata', 'labels'],
    ['metadata', 'annotations'],
    ['spec', 'nodeSelector'],
  ]) {
    const had = valueAt(old, path);
    for (const [key, value] of Object.entries(isFields(had) ? had : {})) {
      const isKueues = path[0] === 'spec' || key.startsWith(KUEUE_PREFIX);
      if (isKueues && valueAt(template, [...path, key]) === undefined)
        setAt(template, [...path, key], value);
    }
  }
  for (const path of [
    ['spec', 'tolerations'],
    ['spec', 'schedulingGates'],
  ]) {
    const had = listAt(old, path);
    const added = listAt(template, path).filter(
      (item) => !had.some((other) => isDeepStrictEqual(item, other)),
    );
    if (had.length > 0) setAt(template, path, [...had, ...added]);
  }
}

/** Kueue cannot start a TrainJob without its own patch, and Trainer dates each patch that differs. */
export function keepRuntimePatches(object: Fields, old: Fields): void {
  const path = ['spec', 'runtimePatches'];
  const managerOf = (patch: unknown): unknown => valueAt(patch, ['manager']);
  const specOf = (patch: unknown): unknown => valueAt(patch, ['trainingRuntimeSpec']);
  const had = listAt(old, path);
  const patches = listAt(object, path).map(
    (patch) =>
      had.find(
        (other) =>
          managerOf(other) === managerOf(patch) && isDeepStrictEqual(specOf(other), specOf(patch)),
      ) ?? patch,
  );
  const isKueues = (patch: unknown): boolean => managerOf(patch) === `${KUEUE_PREFIX}manager`;
  if (!patches.some(isKueues)) patches.push(...had.filter(isKueues));
  if (patches.length > 0) setAt(object, path, patches);
}

/** The maps that a controller written in Go stores as `{}` when they are missing. */
const WRITTEN_EMPTY = ['metadata', 'resources', 'scaleStrategy'];

/**
 * Whether two specs differ only in how Kueue and the job's controller write them back, such as `4`
 * stored as `"4"`. Storing the other spelling would count as a change, and raise the generation.
 */
export function differsOnlyInSpelling(sent: unknown, stored: unknown, parent = ''): boolean {
  if (Array.isArray(sent) && Array.isArray(stored))
    return (
      sent.length === stored.length &&
      sent.every((item, index) => differsOnlyInSpelling(item, stored[index]))
    );
  if (!isFields(sent) || !isFields(stored)) return sent === stored;
  return Object.keys({ ...sent, ...stored }).every((key) => {
    const missing = WRITTEN_EMPTY.includes(key) ? {} : undefined;
    const [a, b] = [sent[key] ?? missing, stored[key] ?? missing];
    const isQuantity = parent === 'limits' || parent === 'requests';
    if (isQuantity && parseQuantity(a) === parseQuantity(b)) return true;
    return differsOnlyInSpelling(a, b, key);
  });
}

function listAt(object: Fields, path: string[]): unknown[] {
  const value = valueAt(object, path);
  return Array.isArray(value) ? value : [];
}
