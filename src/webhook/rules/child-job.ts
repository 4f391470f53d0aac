// JobSet makes its Jobs only after it is stored, and the API server validates them only then. One that
// it refuses leaves the JobSet admitted, on Slices, with no pod.
import { TPU_RESOURCE } from '../../node/resources.js';
import { parseQuantity } from '../../node/quantity.js';
import { isFields, type Path, quoted, valueAt } from '../job/fields.js';
import { error, type Finding } from '../findings.js';
import type { BatchJob } from '../job/layout.js';
import type { Reader } from '../job/reader.js';

const CONTAINER_NAME = /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/;

const REFUSAL = "the API server will refuse JobSet's Job, since";

function refused(path: Path, cause: string, fix: string): Finding {
  return error(path, `${REFUSAL} ${cause}; ${fix}`);
}

function mendable(path: Path, cause: string, value: string | number): Finding {
  return {
    ...refused(path, cause, `set this to ${value}`),
    mend: { cause: `${REFUSAL} ${cause}`, value },
  };
}

/** The mistakes that JobSet's own validation lets through. It is not all of the Job's validation. */
export function childJobErrors(job: Reader, { spec, jobSetSpec }: BatchJob): Finding[] {
  if (!jobSetSpec) return [];
  const pod = [...spec, 'template', 'spec'];
  const containers = ['initContainers', 'containers'].flatMap((list) => job.items([...pod, list]));
  const claims = job
    .items([...jobSetSpec, 'volumeClaimPolicies'])
    .flatMap((policy) => job.items([...policy, 'templates']))
    .map((claim) => [...claim, 'metadata']);
  const namesOf = (paths: Path[]): Set<unknown> =>
    new Set(paths.map((path) => valueAt(job.object, [...path, 'name'])));
  const [volumes, names] = [
    namesOf([...job.items([...pod, 'volumes']), ...claims]),
    namesOf(containers),
  ];
  return [
    ...indexErrors(job, spec),
    ...restartErrors(job, spec),
    ...job
      .items([...spec, 'podFailurePolicy', 'rules'])
      .flatMap((rule) => ruleErrors(job, spec, rule, names)),
    ...nameErrors(job, containers),
    ...containers.flatMap((container) => containerErrors(job, container, volumes)),
  ];
}

/** JobSet's default is Indexed. */
function indexErrors(job: Reader, spec: Path): Finding[] {
  const has = (field: string): boolean => job.has([...spec, field]);
  const mode = [...spec, 'completionMode'];
  const isIndexed = valueAt(job.object, mode) !== 'NonIndexed';
  const parallelism = job.count([...spec, 'parallelism']);
  const needsIndexes = ['backoffLimitPerIndex', 'successPolicy'].find(has);
  const errors = [];
  if (isIndexed && parallelism !== undefined && !has('completions'))
    errors.push(
      mendable([...spec, 'completions'], 'an Indexed Job needs completions', parallelism),
    );
  if (!isIndexed && needsIndexes)
    errors.push(mendable(mode, `${needsIndexes} needs an Indexed Job`, 'Indexed'));
  if (has('maxFailedIndexes') && !has('backoffLimitPerIndex'))
    errors.push(
      refused([...spec, 'maxFailedIndexes'], 'this needs backoffLimitPerIndex', 'set that too'),
    );
  return errors;
}

/** JobSet's default is OnFailure. */
function restartErrors(job: Reader, spec: Path): Finding[] {
  const restart = [...spec, 'template', 'spec', 'restartPolicy'];
  const replacement = [...spec, 'podReplacementPolicy'];
  const policy = valueAt(job.object, restart) || 'OnFailure';
  if (!job.has([...spec, 'podFailurePolicy'])) {
    const isValid = policy === 'OnFailure' || policy === 'Never';
    return isValid
      ? []
      : [mendable(restart, `a Job's pods cannot restart ${quoted(policy)}`, 'OnFailure')];
  }
  const errors = [];
  if (policy !== 'Never')
    errors.push(mendable(restart, 'podFailurePolicy needs restartPolicy Never', 'Never'));
  if ((valueAt(job.object, replacement) ?? 'Failed') !== 'Failed')
    errors.push(
      mendable(replacement, 'podFailurePolicy needs podReplacementPolicy Failed', 'Failed'),
    );
  return errors;
}

function ruleErrors(job: Reader, spec: Path, rule: Path, containers: Set<unknown>): Finding[] {
  const exit = [...rule, 'onExitCodes'];
  const [action, container, values] = [
    [...rule, 'action'],
    [...exit, 'containerName'],
    [...exit, 'values'],
  ];
  const codes = job.values(values);
  const rises = codes.every(
    (code, at) => typeof code === 'number' && (at === 0 || code > (codes[at - 1] as number)),
  );
  const errors = [];
  if (job.has(exit) === job.has([...rule, 'onPodConditions', 0]))
    errors.push(
      refused(rule, 'a rule needs either onExitCodes or onPodConditions', 'give it one of them'),
    );
  if (valueAt(job.object, action) === 'FailIndex' && !job.has([...spec, 'backoffLimitPerIndex']))
    errors.push(refused(action, 'FailIndex needs backoffLimitPerIndex', 'set that too'));
  if (job.has(container) && !containers.has(valueAt(job.object, container)))
    errors.push(
      refused(container, 'the pod has no container of this name', 'name one that it has'),
    );
  if (job.has(exit) && (codes.length === 0 || !rises))
    errors.push(
      refused(values, 'exit codes must be in rising order', 'list one or more, each once'),
    );
  if (codes.includes(0) && valueAt(job.object, [...exit, 'operator']) === 'In')
    errors.push(refused(values, 'the exit code 0 is no failure', 'leave it out'));
  return errors;
}

function nameErrors(job: Reader, containers: Path[]): Finding[] {
  const seen = new Set<string>();
  return containers.flatMap((container) => {
    const path = [...container, 'name'];
    const name = valueAt(job.object, path);
    if (typeof name !== 'string') return [];
    if (seen.has(name))
      return refused(path, `two containers are called ${quoted(name)}`, 'rename one');
    seen.add(name);
    if (CONTAINER_NAME.test(name)) return [];
    return refused(
      path,
      `${quoted(name)} is no name for a container`,
      'use up to 63 small letters, digits and dashes',
    );
  });
}

function containerErrors(job: Reader, container: Path, volumes: Set<unknown>): Finding[] {
  const mounts = job.items([...container, 'volumeMounts']).flatMap((mount) => {
    const name = valueAt(job.object, [...mount, 'name']);
    if (volumes.has(name)) return [];
    return refused(
      [...mount, 'name'],
      `the pod has no volume ${quoted(name)}`,
      'add it, or remove this mount',
    );
  });
  const requests = [...container, 'resources', 'requests'];
  const requested = valueAt(job.object, requests);
  // The request for TPUs has a finding of its own.
  const excesses = Object.entries(isFields(requested) ? requested : {}).flatMap(
    ([name, request]) => {
      const limit = valueAt(job.object, [...container, 'resources', 'limits', name]);
      if (name === TPU_RESOURCE || !(parseQuantity(request) > parseQuantity(limit))) return [];
      return refused(
        [...requests, name],
        `this request is above its limit of ${quoted(limit)}`,
        'lower it',
      );
    },
  );
  return [...mounts, ...excesses];
}
