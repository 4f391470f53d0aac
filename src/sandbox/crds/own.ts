import { groupOf, qualifiedName } from '../../kube/types.js';
import { CUSTOM, type CustomKind } from '../kinds.js';

export interface Crd {
  metadata: { name: string };
  spec: {
    group: string;
    scope: string;
    names: { kind: string; plural: string; shortNames?: string[] };
    conversion?: object;
    versions: { name: string; served: boolean; storage: boolean; [field: string]: unknown }[];
  };
}

interface Outline {
  namespaced?: boolean;
  shortNames?: string[];
  spec?: object;
  status?: object;
  /** Heading to JSON path. */
  columns?: Record<string, string>;
}

/** Fields that are not named are kept, unchecked. */
function open(properties: Record<string, object> = {}, required?: string[]): object {
  return { type: 'object', 'x-kubernetes-preserve-unknown-fields': true, properties, required };
}

function listBy(key: string, items: object, maxItems?: number): object {
  const keyed = { 'x-kubernetes-list-type': 'map', 'x-kubernetes-list-map-keys': [key] };
  return { type: 'array', items, maxItems, ...keyed };
}

function condition(type: string, field = 'status'): string {
  return `.status.conditions[?(@.type=="${type}")].${field}`;
}

const TEXT = { type: 'string' };
const TIME = { type: 'string', format: 'date-time' };
const COUNT = { type: 'integer', minimum: 0 };
const MESSAGE = { type: 'string', maxLength: 32_768 };
const CONDITION = open(
  {
    type: TEXT,
    status: { type: 'string', enum: ['True', 'False', 'Unknown'] },
    reason: { type: 'string', maxLength: 1024, pattern: '^[A-Za-z]([\\w,:]*\\w)?$' },
    message: MESSAGE,
    lastTransitionTime: TIME,
  },
  ['type', 'status', 'reason', 'message', 'lastTransitionTime'],
);
const CHECK_ENTRY = open(
  {
    name: TEXT,
    state: { type: 'string', enum: ['Pending', 'Ready', 'Retry', 'Rejected'] },
    message: MESSAGE,
    lastTransitionTime: TIME,
    requeueAfterSeconds: COUNT,
    retryCount: COUNT,
    podSetUpdates: { type: 'array', items: open({ name: TEXT }, ['name']), maxItems: 18 },
  },
  ['name', 'state', 'message', 'lastTransitionTime'],
);

/** Strict about what slicegate writes, and lax about the rest. */
const OUTLINES: Record<CustomKind, Outline> = {
  Workload: {
    namespaced: true,
    shortNames: ['kwl'],
    spec: open({ active: { type: 'boolean', default: true } }),
    status: open({
      conditions: listBy('type', CONDITION, 16),
      admissionChecks: listBy('name', CHECK_ENTRY, 8),
    }),
    columns: {
      Queue: '.spec.queueName',
      'Reserved in': '.status.admission.clusterQueue',
      Check: '.status.admissionChecks[0].state',
      Admitted: condition('Admitted'),
      Finished: condition('Finished'),
    },
  },
  AdmissionCheck: {
    spec: open({ controllerName: TEXT }, ['controllerName']),
    columns: { Controller: '.spec.controllerName', Active: condition('Active') },
  },
  ClusterQueue: { shortNames: ['cq'], columns: { Active: condition('Active') } },
  LocalQueue: {
    namespaced: true,
    shortNames: ['lq'],
    columns: { ClusterQueue: '.spec.clusterQueue' },
  },
  ResourceFlavor: { shortNames: ['rf'], columns: { Topology: '.spec.topologyName' } },
  Topology: {},
  WorkloadPriorityClass: { columns: { Value: '.value' } },
  Slice: {
    spec: open(
      { type: TEXT, topology: TEXT, partitionIds: { type: 'array', items: TEXT, minItems: 1 } },
      ['type', 'topology', 'partitionIds'],
    ),
    columns: {
      Type: '.spec.type',
      Topology: '.spec.topology',
      State: condition('Ready', 'reason'),
    },
  },
  JobSet: {
    namespaced: true,
    columns: { Suspended: '.spec.suspend', Completed: condition('Completed') },
  },
  LeaderWorkerSet: { namespaced: true, shortNames: ['lws'] },
  RayCluster: { namespaced: true, columns: { Suspended: '.spec.suspend' } },
  RayJob: { namespaced: true, columns: { Suspended: '.spec.suspend' } },
};

/** A small CRD that serves the kind under its published name and version. */
export function ownCrd(kind: CustomKind): Crd {
  const resource = CUSTOM[kind];
  const { namespaced, shortNames, columns = {}, ...schemas } = OUTLINES[kind];
  const { spec = open(), status = open({ conditions: listBy('type', CONDITION) }) } = schemas;
  const version = {
    name: resource.apiVersion.split('/')[1]!,
    served: true,
    storage: true,
    schema: { openAPIV3Schema: open({ spec, status }) },
    subresources: { status: {} },
    additionalPrinterColumns: [
      ...Object.entries(columns).map(([name, jsonPath]) => ({ name, jsonPath, type: 'string' })),
      { name: 'Age', jsonPath: '.metadata.creationTimestamp', type: 'date' },
    ],
  };
  return {
    metadata: { name: qualifiedName(resource) },
    spec: {
      group: groupOf(resource),
      scope: namespaced ? 'Namespaced' : 'Cluster',
      names: { kind, plural: resource.plural, shortNames },
      versions: [version],
    },
  };
}
