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

const namespace = 'slice-controller-system';
const named = (suffix) => `slice-controller-${suffix}`;
const manager = { name: named('controller-manager'), namespace };
const RBAC = 'rbac.authorization.k8s.io';
const EVERY_VERB = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete'];

export const GOOGLE_SELECTOR = {
  'app.kubernetes.io/name': 'slice-controller',
  'control-plane': 'controller-manager',
};

function grant(kind, name, rules) {
  const scope = kind === 'Role' ? { namespace } : {};
  const role = named(`${name}-role`);
  return [
    { apiVersion: `${RBAC}/v1`, kind, metadata: { name: role, ...scope }, rules },
    {
      apiVersion: `${RBAC}/v1`,
      kind: `${kind}Binding`,
      metadata: { name: `${role}binding`, ...scope },
      roleRef: { apiGroup: RBAC, kind, name: role },
      subjects: [{ kind: 'ServiceAccount', ...manager }],
    },
  ];
}

const rule = (group, resources, verbs) => ({ apiGroups: [group], resources, verbs });
const core = (kind, metadata, rest) => ({ apiVersion: 'v1', kind, metadata, ...rest });

function deployment() {
  const container = {
    name: 'manager',
    image: 'kueue-slice-controller:v0.10',
    command: ['/manager'],
    args: GUIDE_ARGUMENTS,
    ports: [{ name: 'webhook-server', containerPort: 9443, protocol: 'TCP' }],
    livenessProbe: { httpGet: { path: '/healthz', port: 8081 }, initialDelaySeconds: 15 },
    readinessProbe: { httpGet: { path: '/readyz', port: 8081 }, initialDelaySeconds: 5 },
    resources: { requests: { cpu: 8, memory: '16Gi' }, limits: { cpu: 12, memory: '32Gi' } },
    volumeMounts: [{ name: 'cert', mountPath: '/tmp/k8s-webhook-server/serving-certs' }],
  };
  const pod = {
    serviceAccountName: manager.name,
    containers: [container],
    volumes: [{ name: 'cert', secret: { secretName: named('webhook-server-cert') } }],
  };
  const template = { metadata: { labels: GOOGLE_SELECTOR }, spec: pod };
  const spec = { replicas: 1, selector: { matchLabels: GOOGLE_SELECTOR }, template };
  return { apiVersion: 'apps/v1', kind: 'Deployment', metadata: manager, spec };
}

function webhook(group, version, kind) {
  const path = `/mutate-${group.replaceAll('.', '-')}-${version}-${kind}`;
  return {
    name: `m${kind}.kb.io`,
    admissionReviewVersions: ['v1'],
    sideEffects: 'None',
    clientConfig: { service: { name: named('webhook-service'), namespace, path } },
    rules: [
      {
        apiGroups: [group],
        apiVersions: [version],
        resources: [`${kind}s`],
        operations: ['CREATE'],
      },
    ],
  };
}

/** A `List` for `kubectl apply`. */
export function googleInstall() {
  const items = [
    core('Namespace', { name: namespace }),
    core('ServiceAccount', manager),
    core('Secret', { name: named('webhook-server-cert'), namespace }),
    ...grant('Role', 'leader-election', [
      rule('', ['configmaps', 'events'], EVERY_VERB),
      rule('coordination.k8s.io', ['leases'], EVERY_VERB),
    ]),
    ...grant('Role', 'webhook-secrets', [
      rule('', ['secrets'], ['get', 'list', 'watch', 'update']),
    ]),
    ...grant('ClusterRole', 'metrics-auth', [
      rule('authentication.k8s.io', ['tokenreviews'], ['create']),
      rule('authorization.k8s.io', ['subjectaccessreviews'], ['create']),
    ]),
    ...grant('ClusterRole', 'manager', [
      rule('', ['nodes', 'pods'], ['get', 'list', 'watch']),
      rule('accelerator.gke.io', ['slices', 'slices/status'], EVERY_VERB),
      rule('events.k8s.io', ['events'], ['create', 'patch']),
      rule('batch', ['jobs'], ['get', 'list', 'watch', 'patch', 'update']),
      rule('kueue.x-k8s.io', ['admissionchecks'], ['get', 'list', 'watch']),
      rule('kueue.x-k8s.io', ['admissionchecks/status', 'workloads/status'], ['get', 'patch']),
      rule('kueue.x-k8s.io', ['workloads'], ['get', 'list', 'watch', 'create', 'patch', 'update']),
      rule(
        'admissionregistration.k8s.io',
        ['mutatingwebhookconfigurations'],
        ['get', 'list', 'watch', 'update'],
      ),
    ]),
    core(
      'Service',
      { name: named('webhook-service'), namespace },
      {
        spec: {
          selector: { 'control-plane': 'controller-manager' },
          ports: [{ port: 443, targetPort: 9443 }],
        },
      },
    ),
    core(
      'Service',
      { name: `${manager.name}-metrics-service`, namespace },
      { spec: { selector: GOOGLE_SELECTOR, ports: [{ name: 'https', port: 8443 }] } },
    ),
    deployment(),
    {
      apiVersion: 'admissionregistration.k8s.io/v1',
      kind: 'MutatingWebhookConfiguration',
      metadata: { name: named('mutating-webhook-configuration') },
      webhooks: [webhook('batch', 'v1', 'job'), webhook('jobset.x-k8s.io', 'v1alpha2', 'jobset')],
    },
  ];
  return JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
}
