import * as z from 'zod/mini';
import { objectsIn } from '../conditions/conditions.js';
import { managesAssignment } from './field-ownership.js';
import { jobOf } from './lifecycle.js';
import { NODE_RESOURCES } from '../node/resources.js';
import { MIN_REPLICAS_ANNOTATION, RECOVERY_ANNOTATION } from './recovery.js';
import { SHAPE_ANNOTATION } from './request.js';
import type { AdmissionCheck, Workload } from './workload.js';

const text = z.optional(z.string());
const whole = z.optional(z.int());
const some = <Shape extends z.core.$ZodLooseShape>(
  shape: Shape,
): z.ZodMiniOptional<z.ZodMiniObject<Shape>> => z.optional(z.object(shape));
const list = <Item extends z.ZodMiniType>(item: Item): z.ZodMiniOptional<z.ZodMiniArray<Item>> =>
  z.optional(z.array(item));

const quantity = z.optional(z.union([z.string(), z.number()]));
const amounts = some(Object.fromEntries(NODE_RESOURCES.map((name) => [name, quantity])));
const containers = list(
  z.object({ restartPolicy: text, resources: some({ limits: amounts, requests: amounts }) }),
);
const requirements = list(
  z.object({ key: z.string(), operator: z.string(), values: list(z.string()) }),
);

const podSet = z.object({
  name: z.string(),
  count: whole,
  topologyRequest: some({
    podSetGroupName: text,
    subGroupCount: whole,
    podIndexLabel: text,
    required: text,
  }),
  template: some({
    metadata: some({
      annotations: some({
        [SHAPE_ANNOTATION]: text,
        [RECOVERY_ANNOTATION]: text,
        [MIN_REPLICAS_ANNOTATION]: text,
      }),
    }),
    spec: some({
      containers,
      initContainers: containers,
      nodeSelector: z.optional(z.record(z.string(), z.string())),
      tolerations: list(z.object({ key: text, operator: text, value: text, effect: text })),
      resourceClaims: list(z.object({ name: z.string() })),
      affinity: some({
        nodeAffinity: some({
          requiredDuringSchedulingIgnoredDuringExecution: some({
            nodeSelectorTerms: list(
              z.object({ matchExpressions: requirements, matchFields: requirements }),
            ),
          }),
        }),
      }),
    }),
  }),
});

const chunk = z.object({
  domainCount: z.int().check(z.nonnegative()),
  valuesPerLevel: list(
    z.object({
      universal: text,
      individual: some({ prefix: text, suffix: text, roots: list(z.string()) }),
    }),
  ),
  podCounts: some({ universal: whole, individual: list(z.int()) }),
});

/** What we read but never write. Parsing drops every other field. */
const readOnlyParts = z.object({
  spec: z.object({ podSets: z.array(podSet) }),
  status: some({
    reclaimablePods: list(z.object({ name: z.string(), count: z.int() })),
    admission: some({
      podSetAssignments: list(
        z.object({
          name: z.string(),
          count: whole,
          flavors: z.optional(z.record(z.string(), z.string())),
          delayedTopologyRequest: text,
          topologyAssignment: some({ levels: list(z.string()), slices: list(chunk) }),
        }),
      ),
    }),
  }),
});

/** Keeps what decisions read, and keeps whole every list and map that we patch. */
export function trimWorkload(workload: Workload): Workload {
  const { metadata } = workload;
  const job = jobOf(workload);
  const { data, error } = z.safeParse(readOnlyParts, workload);
  const { admission, admissionChecks, conditions, requeueState, unhealthyNodes } =
    workload.status ?? {};
  const issue = error?.issues[0];
  const managedFields = managesAssignment(workload) ? metadata.managedFields : undefined;
  return {
    metadata: { ...metadata, managedFields, ownerReferences: job && [job] },
    malformed:
      issue &&
      `${dotPath(issue.path)} is not ${'expected' in issue ? `of type ${issue.expected}` : 'valid'}`,
    spec: {
      active: workload.spec?.active,
      priority: workload.spec?.priority,
      queueName: workload.spec?.queueName,
      podSets: data?.spec.podSets ?? [],
    },
    status: workload.status && {
      admission: admission && { clusterQueue: admission.clusterQueue, ...data?.status?.admission },
      reclaimablePods: data?.status?.reclaimablePods,
      admissionChecks: objectsIn(admissionChecks),
      conditions: objectsIn(conditions),
      requeueState,
      unhealthyNodes: objectsIn(unhealthyNodes),
    },
  };
}

function dotPath(path: PropertyKey[]): string {
  return path
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${String(step)}`))
    .join('')
    .replace(/^\./, '');
}

export function trimAdmissionCheck({ metadata, spec, status }: AdmissionCheck): AdmissionCheck {
  const { name, uid, resourceVersion, generation, creationTimestamp } = metadata;
  return {
    metadata: { name, uid, resourceVersion, generation, creationTimestamp },
    spec: { controllerName: spec?.controllerName, parameters: spec?.parameters },
    status: status && { conditions: objectsIn(status.conditions) },
  };
}
