# The names of the configuration and of each webhook are those of Google's controller. `kubectl
# apply` merges webhooks by name, so under other names Google's wide registrations could stay.
# The controller fills in each caBundle.
#
# The webhooks fail closed, so each is called only for a queued job with a pod template that uses
# TPUs and selects no other accelerator. Every expression lists the kind's pod specs and then puts
# the same test to them. Custom resources are not yet validated here, so any field may be missing.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: slice-controller-mutating-webhook-configuration
  labels:
    control-plane: controller-manager
webhooks:
  - name: mjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-batch-v1-job
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.?spec.orValue({})]
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
  - name: mjobset.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-jobset-x-k8s-io-v1alpha2-jobset
    rules:
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        resources: [jobsets]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          object.?spec.?replicatedJobs.orValue([])
          .map(job, job.?template.?spec.?template.?spec.orValue({}))
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
  - name: mleaderworkerset.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-leaderworkerset-x-k8s-io-v1-leaderworkerset
    rules:
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: [v1]
        resources: [leaderworkersets]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          ['leaderTemplate', 'workerTemplate']
          .map(role, object.?spec.?leaderWorkerTemplate[?role].?spec.orValue({}))
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
  - name: mraycluster.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-ray-io-v1-raycluster
    rules:
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?headGroupSpec.orValue({})] + object.?spec.?workerGroupSpecs.orValue([]))
          .map(group, group.?template.?spec.orValue({}))
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
  - name: mrayjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-ray-io-v1-rayjob
    rules:
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayjobs]
        operations: [CREATE]
    objectSelector:
      matchExpressions:
        - { key: kueue.x-k8s.io/queue-name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?rayClusterSpec.?headGroupSpec.orValue({})]
            + object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([]))
          .map(group, group.?template.?spec.orValue({}))
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
  - name: mstatefulset.slice-controller.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-apps-v1-statefulset
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        operations: [CREATE, UPDATE]
    # A LeaderWorkerSet's StatefulSets need not carry its queue label.
    objectSelector:
      matchExpressions:
        - { key: leaderworkerset.sigs.k8s.io/name, operator: Exists }
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.?spec.orValue({})]
          .exists(pod,
            ['containers', 'initContainers'].exists(field,
              type(pod[?field].orValue(null)) == list && pod[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(pod.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      # LeaderWorkerSet's server-side apply would drop the selector that was added on create.
      - name: lacks-topology-selector
        expression: |-
          !object.spec.template.spec.?nodeSelector[?'cloud.google.com/gke-tpu-topology'].hasValue()
          && (request.operation == 'CREATE'
            || oldObject.spec.template.spec.?nodeSelector[?'cloud.google.com/gke-tpu-topology'].hasValue())
