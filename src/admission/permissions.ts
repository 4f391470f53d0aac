import { type Permission, permissions } from '../kube/access.js';
import { EVENTS, NODES } from '../kube/resources.js';
import { SLICES } from '../slice/slice.js';
import { PODS } from '../workload/pod.js';
import { ADMISSION_CHECKS, WORKLOADS } from '../workload/workload.js';

const READ = ['get', 'list', 'watch'];

/** Whatever the options: one that is off still has to take back what it wrote. */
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
