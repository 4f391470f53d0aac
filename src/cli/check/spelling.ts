import { ACCELERATOR_LABEL } from '../../node/labels.js';
import { isFields, type Path, quoted } from '../../webhook/job/fields.js';
import { error, type Finding } from '../../webhook/findings.js';
import { QUEUE_LABEL } from '../../webhook/keys.js';
import { TPU_RESOURCE } from '../../node/resources.js';
import { MIN_REPLICAS_ANNOTATION, RECOVERY_ANNOTATION } from '../../workload/recovery.js';
import { SHAPE_ANNOTATION } from '../../workload/request.js';

/** What is left of a word without its letter case, spaces, punctuation and full-width forms. */
export function skeleton(word: string): string {
  return word
    .normalize('NFKC')
    .toLowerCase()
    .replace(/[^\p{L}\p{N}]/gu, '');
}

function bySkeleton(words: string[]): Map<string, string> {
  return new Map(words.map((word) => [skeleton(word), word]));
}

const FIELDS = bySkeleton(
  `metadata labels annotations spec template parallelism completions replicatedJobs replicas
  leaderWorkerTemplate leaderTemplate workerTemplate size rayClusterSpec headGroupSpec
  workerGroupSpecs numOfHosts nodeSelector containers initContainers resources limits requests
  rayClusterConfig minReplicas maxReplicas runtimePatches trainingRuntimeSpec trainer numNodes
  resourcesPerNode`.split(/\s+/),
);
const KEYS = bySkeleton([
  QUEUE_LABEL,
  SHAPE_ANNOTATION,
  RECOVERY_ANNOTATION,
  MIN_REPLICAS_ANNOTATION,
  ACCELERATOR_LABEL,
  TPU_RESOURCE,
]);
/** Maps whose keys are the user's to choose. */
const OPEN_MAPS: unknown[] = ['labels', 'annotations', 'nodeSelector', 'limits', 'requests'];

/** Keys that are nearly one that the webhook reads. Such a job would otherwise seem to use no TPUs. */
export function spellingErrors(value: unknown, path: Path = []): Finding[] {
  if (Array.isArray(value))
    return value.flatMap((item, index) => spellingErrors(item, [...path, index]));
  if (!isFields(value)) return [];
  const known = OPEN_MAPS.includes(path.at(-1)) ? KEYS : FIELDS;
  return Object.entries(value).flatMap(([key, child]) => {
    const right = known.get(skeleton(key));
    if (right === undefined) return [];
    const below = spellingErrors(child, [...path, key]);
    return right === key
      ? below
      : [error([...path, key], `write ${quoted(key)} as ${right}`), ...below];
  });
}
