import { ACCELERATOR } from '../../slice/shape.js';
import { type Fields, fieldName, quoted, valueAt } from '../../webhook/fields.js';
import { error, type Finding, isError, sentence } from '../../webhook/findings.js';
import { QUEUE_LABEL } from '../../webhook/keys.js';
import { JOB_KINDS, type JobKind } from '../../webhook/kinds.js';
import { isOurs, mutate, type Mutation } from '../../webhook/mutate.js';
import type { WebhookOptions } from '../../webhook/options.js';
import type { SourceObject } from './objects.js';
import { skeleton, spellingErrors } from './spelling.js';

/** What `check` says of one object. This is the shape of `-o json`. */
export interface CheckedObject {
  file: string;
  line: number;
  kind: string;
  namespace?: string;
  name?: string;
  result: 'ok' | 'mistakes' | 'passed-over';
  /** Why it was passed over. */
  reason?: string;
  slices: {
    podSet: string;
    shape: string;
    count: number;
    chipsPerSlice: number;
    podsPerSlice: number;
  }[];
  findings: { severity: Finding['severity']; line: number; field: string; message: string }[];
  /** The object as the webhook would leave it. */
  manifest?: Fields;
}

const NO_SLICE_REASONS = {
  shapeless: 'its TPU pods name no shape',
  'own-slice': 'it selects a slice of its own',
  'other-accelerator': `it is for another accelerator than ${ACCELERATOR}`,
  'no-tpus': 'it uses no TPUs',
};

export function judge(file: string, source: SourceObject, options: WebhookOptions): CheckedObject {
  const object = source.value;
  const heading = {
    file,
    line: source.lineOf([]),
    kind: object.kind,
    namespace: metadataText(object, 'namespace'),
    name: metadataText(object, 'name') ?? metadataText(object, 'generateName'),
  };
  const kind = JOB_KINDS.find((candidate) => isMeantAs(candidate, object));
  if (!kind || isChild(kind, object)) {
    const reason = kind ? 'its owner is queued in its place' : 'not a kind of job that gets Slices';
    return {
      ...heading,
      result: 'passed-over',
      reason,
      slices: [],
      findings: [],
      manifest: object,
    };
  }

  const mutation = mutate(kind, object, options);
  const findings = [
    ...identityErrors(kind, object),
    ...(heading.name ? [] : [error(['metadata', 'name'], 'a job needs a name; add one')]),
    ...spellingErrors(object),
    ...queueErrors(kind, object, mutation),
    ...mutation.findings,
  ];
  const refused = findings.some(isError);
  const slices = (refused ? [] : mutation.slices).map(({ podSet, shape, count, podsPerSlice }) => ({
    podSet,
    shape: shape.name,
    count,
    chipsPerSlice: shape.chips,
    podsPerSlice,
  }));
  const passedOver = !refused && slices.length === 0;
  return {
    ...heading,
    result: refused ? 'mistakes' : passedOver ? 'passed-over' : 'ok',
    reason: passedOver ? whyNoSlices(mutation) : undefined,
    slices,
    findings: findings
      .map((finding) => ({
        severity: finding.severity,
        line: source.lineOf(finding.path),
        field: fieldName(finding.path),
        message: sentence(finding),
      }))
      .sort((a, b) => a.line - b.line),
    manifest: refused ? object : mutation.object,
  };
}

function metadataText(object: Fields, key: string): string | undefined {
  const value = valueAt(object, ['metadata', key]);
  return typeof value === 'string' && value !== '' ? value : undefined;
}

/** Lenient, so that a misspelt Job is a mistake and is not passed over. Volcano's Job is not ours. */
function isMeantAs(kind: JobKind, object: SourceObject['value']): boolean {
  if (kind.topologyMode === 'placed' || skeleton(object.kind) !== skeleton(kind.kind)) return false;
  const { apiVersion } = object;
  if (typeof apiVersion !== 'string' || !apiVersion.includes('/')) return true;
  const group = (text: string): string => skeleton(text.slice(0, text.indexOf('/')));
  return group(apiVersion) === group(kind.apiVersion);
}

/** Such as a JobSet's Jobs in the output of `kubectl get`. */
function isChild(kind: JobKind, object: Fields): boolean {
  const owner = valueAt(object, ['metadata', 'ownerReferences', 0, 'kind']);
  return !isOurs(kind, object) && JOB_KINDS.some((other) => other.kind === owner);
}

/** The API server would not know the object, so the webhook would never see it. */
function identityErrors(kind: JobKind, object: Fields): Finding[] {
  return (['apiVersion', 'kind'] as const)
    .filter((key) => object[key] !== kind[key])
    .map((key) => {
      const found = valueAt(object, [key]) === undefined ? 'missing' : quoted(object[key]);
      return error([key], `${key} is ${found}; write ${kind[key]}`);
    });
}

function queueErrors(kind: JobKind, object: Fields, { requests }: Mutation): Finding[] {
  const wantsSlices = requests.some(
    (request) => request.kind === 'slices' || request.kind === 'invalid',
  );
  if (!wantsSlices || isOurs(kind, object)) return [];
  const message = 'only a queued job gets Slices; set this label to the name of a LocalQueue';
  return [error(['metadata', 'labels', QUEUE_LABEL], message)];
}

function whyNoSlices({ requests }: Mutation): string {
  const causes: string[] = requests.map((request) =>
    request.kind === 'none' ? request.why : request.kind,
  );
  if (causes.includes('slices')) return 'it has no TPU pods to run';
  const reason = Object.entries(NO_SLICE_REASONS).find(([cause]) => causes.includes(cause));
  return reason?.[1] ?? 'it has no pod template';
}
