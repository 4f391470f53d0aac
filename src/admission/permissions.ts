import { type Permission, permissions } from '../kube/access.js';
import { EVENTS, NODES } from '../kube/resources.js';
import { SLICES } from '../slice/slice.js';
import { PODS } from '../workload/pod.js';
import { QUEUE_RESOURCES } from '../workload/queues.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../workload/workload.js';

const READ = ['get', 'list', 'watch'];

/** They do not depend on the options, since a feature that is off still takes back what it wrote. */
export const CONTROLLER_PERMISSIONS: Permission[] = [
  ...permissions(WORKLOADS, [...READ, 'patch']),
  ...permissions(WORKLOADS, ['patch'], { subresource: 'status' }),
  ...permissions(ADMISSION_CHECKS, READ),
  ...permissions(ADMISSION_CHECKS, ['patch'], { subresource: 'status' }),
  ...permissions(SLICES, [...READ, 'create', 'patch', 'delete']),
  ...permissions(SLICES, ['patch'], { subresource: 'status' }),
  ...permissions(NODES, [...READ, 'patch']),
  ...permissions(PODS, ['list', 'watch']),
  ...permissions(EVENTS, ['create']),
];

/** From deploy/repair.yaml. Without them a failed Slice evicts its job, which loses its place. */
export const REPAIR_PERMISSIONS: Permission[] = [
  ...permissions(PODS, ['delete']),
  ...Object.values(QUEUE_RESOURCES).flatMap((resource) => permissions(resource, ['get'])),
];
