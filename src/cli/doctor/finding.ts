/** Advice is about a set-up that works but costs something, and leaves the exit code alone. */
export type Severity = 'error' | 'warning' | 'advice';

/** Every finding and its severity. Scripts rely on the ids: docs/reference/troubleshooting.md. */
export const SEVERITIES = {
  'kueue-api': 'error',
  'slice-api': 'error',
  'job-api': 'warning',

  'kueue-topology-off': 'error',
  'kueue-version': 'advice',
  'kueue-reclaimable-pods': 'advice',
  'kueue-node-taints': 'advice',
  'kueue-node-fail-fast': 'advice',
  'kueue-recovery-timeout': 'advice',
  'kueue-warm-reuse': 'advice',
  'kueue-concurrent-admission': 'advice',
  'kueue-integration': 'advice',

  'controller-missing': 'warning',
  'controller-down': 'error',
  'controller-flags': 'error',
  'controller-unelected': 'error',
  'lease-stale': 'error',
  'dead-host-grace-off': 'advice',
  'permissions-missing': 'error',
  'permissions-optional': 'warning',
  'permissions-for-dead-hosts': 'warning',
  'permissions-for-features': 'advice',

  'check-missing': 'error',
  'check-duplicate': 'warning',
  'check-inactive': 'error',
  'check-unused': 'error',
  'check-deadlock': 'error',
  'queue-without-check': 'error',
  'queue-halted': 'error',
  'queue-position-unkept': 'advice',
  'flavor-without-topology': 'error',
  'topology-missing': 'error',
  'topology-levels': 'error',
  'topology-shape': 'error',

  'nodes-missing': 'error',
  'node-labels': 'error',
  'node-outside-topology': 'error',

  'webhook-missing': 'error',
  'webhook-kind': 'error',
  'webhook-unserved': 'error',
  'webhook-newer-kind': 'advice',
  'webhook-unreachable': 'error',
  'webhook-bypassed': 'error',
  'webhook-wide': 'warning',
  'certificate-untrusted': 'error',
  'certificate-expiring': 'warning',

  'slice-overlap': 'error',
  'slice-hand-made': 'advice',
  'slice-orphaned': 'warning',
  'slice-stuck-forming': 'warning',
  'slice-stuck-deleting': 'warning',
  'workload-stuck-deleting': 'warning',
} as const satisfies Record<string, Severity>;

export interface Finding {
  id: keyof typeof SEVERITIES;
  /** What it is about, as kubectl names it, such as `clusterqueue/tpu`. */
  object?: string;
  message: string;
  fix: string;
  commands?: string[];
}

export const APPLY_DEPLOY =
  'Run helm upgrade if Helm installed slicegate. Otherwise, apply the kustomization again: kubectl apply -k deploy';
