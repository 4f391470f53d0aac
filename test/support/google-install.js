// What GKE's guide leaves in a cluster, as far as an in-place upgrade can trip over it.

export const GUIDE_ARGUMENTS = [
  '--metrics-bind-address=:8443',
  '--leader-elect',
  '--health-probe-bind-address=:8081',
  '--zap-log-level=3',
  '--feature-gates=UseRetryMechanismForSliceCreation=true',
  '--activation-timeout=60m',
  '--kube-api-qps=100',
  '--kube-api-burst=200',
  '--default-slice-health-node-affinity=HEALTHY_AND_DEGRADED',
  '--reuse-slices=true',
  '--add-preferred-node-affinity=true',
];
