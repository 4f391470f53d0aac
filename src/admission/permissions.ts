import { SLICE_POLICIES } from '../config/slice-policy.js';
import { type Permission, permissions } from '../kube/access.js';
import { EVENTS, NODES } from '../kube/resources.js';
import { SLICES } from '../slice/slice.js';
import { BATCH_JOBS } from '../workload/batch-job.js';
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

/** From repair.yaml and slicepolicy.yaml in deploy/. Only a job or check that asks for those needs them. */
export const FEATURE_PERMISSIONS: Permission[] = [
  ...permissions(SLICE_POLICIES, ['list', 'watch']),
  ...permissions(PODS, ['delete', 'patch']),
  ...permissions(PODS, ['patch'], { subresource: 'status' }),
  ...permissions(BATCH_JOBS, ['get']),
  ...Object.values(QUEUE_RESOURCES).flatMap((resource) => permissions(resource, ['get'])),
];
