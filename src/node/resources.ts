export const TPU_RESOURCE = 'google.com/tpu';

/** The resources that decide whether a Node has room for a pod. */
export const NODE_RESOURCES = [TPU_RESOURCE, 'cpu', 'memory', 'ephemeral-storage'];
