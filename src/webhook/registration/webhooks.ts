import type { Fields } from '../job/fields.js';
import { LEADER_WORKER_SET_LABEL, QUEUE_LABEL, SYSTEM_NAMESPACES } from '../keys.js';
import { groupAndVersion, JOB_KINDS, type JobKind, QUEUED_LATER_ROUTE } from '../kinds.js';
import {
  isNewOrChanged,
  isNoChild,
  lacksAdditions,
  lacksTopologySelector,
  usesTpus,
} from './match-conditions.js';
import { outlineOf } from './outline.js';

interface Service {
  name: string;
  namespace: string;
}

const OUTSIDE_SYSTEM_NAMESPACES = {
  matchExpressions: [
    {
      key: 'kubernetes.io/metadata.name',
      operator: 'NotIn',
      values: SYSTEM_NAMESPACES,
    },
  ],
};

function rule({ apiVersion, plural }: JobKind, operations: string[]): Fields {
  const [group, version] = groupAndVersion(apiVersion);
  return { apiGroups: [group], apiVersions: [version], resources: [plural], operations };
}

function webhook(name: string, service: Service, path: string, rules: Fields[]): Fields {
  return {
    name,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    failurePolicy: 'Fail',
    reinvocationPolicy: 'IfNeeded',
    clientConfig: { service: { ...service, path } },
    rules,
  };
}

function webhooksOf(kind: JobKind, service: Service): Fields[] {
  const name = `m${kind.kind.toLowerCase()}`;
  const base = (name: string): Fields =>
    webhook(name, service, kind.route, [rule(kind, ['CREATE', 'UPDATE'])]);
  if (kind.isRuntime)
    return [{ ...base(`${name}.kb.io`), matchConditions: [usesTpus(kind), isNewOrChanged(kind)] }];

  const queued = (...others: Fields[]): Fields => ({
    ...base(`${name}.kb.io`),
    objectSelector: { matchExpressions: [{ key: QUEUE_LABEL, operator: 'Exists' }, ...others] },
    matchConditions: [usesTpus(kind), isNoChild(kind), isNewOrChanged(kind)],
  });
  if (kind.kind === 'Pod') return [{ ...queued(), namespaceSelector: OUTSIDE_SYSTEM_NAMESPACES }];
  if (kind.kind !== 'StatefulSet') return [queued()];
  const ofLeaderWorkerSet = {
    ...base(`${name}.slice-controller.kb.io`),
    objectSelector: { matchExpressions: [{ key: LEADER_WORKER_SET_LABEL, operator: 'Exists' }] },
    matchConditions: [usesTpus(kind), lacksTopologySelector()],
  };
  return [ofLeaderWorkerSet, queued({ key: LEADER_WORKER_SET_LABEL, operator: 'DoesNotExist' })];
}

/**
 * The API server calls a webhook a second time, after later ones have changed the object, only if
 * it called it the first time. This one is therefore called for unqueued jobs too, and must fail
 * open. It leaves out Pods and TrainJobs, which Kueue cannot run unless its own webhook saw the label.
 */
function queuedLaterWebhook(service: Service): Fields {
  const kinds = JOB_KINDS.filter((kind) => kind.kind !== 'Pod' && !outlineOf(kind).isPartial);
  const rules = kinds.map((kind) => rule(kind, ['CREATE']));
  return {
    ...webhook('mqueuedlater.kb.io', service, QUEUED_LATER_ROUTE, rules),
    failurePolicy: 'Ignore',
    timeoutSeconds: 3,
    matchConditions: [lacksAdditions(kinds)],
  };
}

/** The webhooks of deploy/webhooks.yaml, which `npm run generate` writes from this. */
export function registeredWebhooks(service: Service): Fields[] {
  return [...JOB_KINDS.flatMap((kind) => webhooksOf(kind, service)), queuedLaterWebhook(service)];
}
