# The names of the configuration and of each webhook are those of Google's controller. `kubectl
# apply` merges webhooks by name, so under other names Google's wide registrations could stay.
# The controller fills in each caBundle.
#
# `npm run generate` writes the list below from the table in src/webhook/kinds.ts.
#
# All but the last webhook fail closed, so each is called only for a queued job that uses TPUs and
# selects no other accelerator, and only when it is created or its request for a Slice changes. The
# last fails open. It catches a job whose queue label comes from a webhook that runs after these.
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
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.orValue({})]
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && [object.?spec.?template.orValue({})]
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, [job.?spec.?template.orValue({})]
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || [object.?spec.?template.orValue({})]
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?parallelism)].exists(pair, pair[0] != pair[1])
            && object.?spec.?parallelism.orValue(dyn(1)) != 0)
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
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          object.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && object.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, job.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || object.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?parallelism.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, [job.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))])].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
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
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?leaderWorkerTemplate.?leaderTemplate.orValue({})]
            + [object.?spec.?leaderWorkerTemplate.?workerTemplate.orValue({})])
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && ([object.?spec.?leaderWorkerTemplate.?leaderTemplate.orValue({})]
            + [object.?spec.?leaderWorkerTemplate.?workerTemplate.orValue({})])
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, ([job.?spec.?leaderWorkerTemplate.?leaderTemplate.orValue({})]
            + [job.?spec.?leaderWorkerTemplate.?workerTemplate.orValue({})])
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || ([object.?spec.?leaderWorkerTemplate.?leaderTemplate.orValue({})]
            + [object.?spec.?leaderWorkerTemplate.?workerTemplate.orValue({})])
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?leaderWorkerTemplate.?size)].exists(pair, pair[0] != pair[1])
            && object.?spec.?leaderWorkerTemplate.?size.orValue(dyn(1)) != 0
          || [[oldObject, object].map(job, [job.?metadata.?annotations[?'leaderworkerset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))])].exists(pair, pair[0] != pair[1]))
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
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && ([object.?spec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, ([job.?spec.?headGroupSpec.?template.orValue({})]
            + job.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || ([object.?spec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?numOfHosts.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?replicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?minReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?maxReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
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
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?rayClusterSpec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && ([object.?spec.?rayClusterSpec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, ([job.?spec.?rayClusterSpec.?headGroupSpec.?template.orValue({})]
            + job.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || ([object.?spec.?rayClusterSpec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?numOfHosts.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?replicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?minReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?maxReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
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
    objectSelector:
      matchExpressions:
        - key: leaderworkerset.sigs.k8s.io/name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.orValue({})]
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: lacks-topology-selector
        expression: |-
          !object.?spec.?template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-topology'].hasValue()
          && (request.operation == 'CREATE'
            || oldObject.?spec.?template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-topology'].hasValue())
  - name: mstatefulset.kb.io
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
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
        - key: leaderworkerset.sigs.k8s.io/name
          operator: DoesNotExist
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.orValue({})]
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && [object.?spec.?template.orValue({})]
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, [job.?spec.?template.orValue({})]
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || [object.?spec.?template.orValue({})]
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?replicas)].exists(pair, pair[0] != pair[1])
            && object.?spec.?replicas.orValue(dyn(1)) != 0)
  - name: mdeployment.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-apps-v1-deployment
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object.?spec.?template.orValue({})]
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && [object.?spec.?template.orValue({})]
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, [job.?spec.?template.orValue({})]
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
  - name: mpod.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate--v1-pod
    rules:
      - apiGroups: ['']
        apiVersions: [v1]
        resources: [pods]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          [object]
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && [object]
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, [job]
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, kube-node-lease]
  - name: mrayservice.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-ray-io-v1-rayservice
    rules:
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayservices]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          ([object.?spec.?rayClusterConfig.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            (['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            || template.?spec.?resourceClaims.hasValue()
              && template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && ([object.?spec.?rayClusterConfig.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue()))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, ([job.?spec.?rayClusterConfig.?headGroupSpec.?template.orValue({})]
            + job.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || ([object.?spec.?rayClusterConfig.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({})))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?numOfHosts.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?replicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?minReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?maxReplicas.orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
  - name: mtrainjob.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-trainer-kubeflow-org-v1alpha1-trainjob
    rules:
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainjobs]
        operations: [CREATE, UPDATE]
    objectSelector:
      matchExpressions:
        - key: kueue.x-k8s.io/queue-name
          operator: Exists
    matchConditions:
      - name: uses-tpus
        expression: |-
          object.?spec.?runtimePatches.orValue([]).exists(outer,
          outer.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue()
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x'))
      - name: is-no-child-of-a-queued-job
        expression: |-
          !object.?metadata.?annotations[?'kueue.x-k8s.io/pod-suspending-parent'].hasValue()
          && !(has(object.metadata.ownerReferences) && object.?spec.?runtimePatches.orValue([]).exists(outer,
          outer.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'kueue.x-k8s.io/workload'].hasValue())))
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || !oldObject.?metadata.?labels[?'kueue.x-k8s.io/queue-name'].hasValue()
          || [[oldObject, object].map(job, job.?spec.?runtimePatches.orValue([]).map(outer,
          outer.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))])))].exists(pair, pair[0] != pair[1])
          || object.?spec.?runtimePatches.orValue([]).exists(outer,
          outer.?trainingRuntimeSpec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue()))
          && ([[oldObject, object].map(job, job.?spec.?trainer.?numNodes)].exists(pair, pair[0] != pair[1])
            && object.?spec.?trainer.?numNodes.orValue(dyn(1)) != 0)
  - name: mtrainingruntime.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-trainer-kubeflow-org-v1alpha1-trainingruntime
    rules:
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [trainingruntimes]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: uses-tpus
        expression: |-
          object.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue()
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || object.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?parallelism.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, [job.?spec.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))])].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
  - name: mclustertrainingruntime.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-trainer-kubeflow-org-v1alpha1-clustertrainingruntime
    rules:
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        resources: [clustertrainingruntimes]
        operations: [CREATE, UPDATE]
    matchConditions:
      - name: uses-tpus
        expression: |-
          object.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue()
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
              .trim().lowerAscii() == 'tpu7x')
      - name: is-new-or-changed
        expression: |-
          request.operation == 'CREATE'
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .map(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue(), [
              dyn(['cloud.google.com/gke-tpu-slice-topology', 'slicegate.dev/recovery', 'slicegate.dev/min-replicas',
                'kueue.x-k8s.io/podset-required-topology', 'kueue.x-k8s.io/podset-slice-size']
                .map(key, template.metadata.annotations[?key])),
              dyn(template.?spec.?affinity.orValue({})),
              dyn(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
                && template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].hasValue()),
              dyn(template.?spec.?tolerations.orValue([])
                .exists(each, each.?key.orValue('') == 'cloud.google.com/gke-tpu-slice-topology')),
              dyn(template.?spec.?containers.orValue([])
                .map(each, each.?resources.?requests.?cpu.hasValue())),
              dyn(template.?spec.?containers.orValue([])
                .map(each, string(each.?resources.?limits[?'google.com/tpu'].orValue(dyn(0)))))]))].exists(pair, pair[0] != pair[1])
          || object.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({}))
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue())
          && ([[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?parallelism.orValue(dyn(1))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, [job.?spec.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))])].exists(pair, pair[0] != pair[1])
          || [[oldObject, object].map(job, job.?spec.?template.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.?metadata.?annotations[?'alpha.jobset.sigs.k8s.io/exclusive-topology'].orValue(dyn(0))))].exists(pair, pair[0] != pair[1]))
  - name: mqueuedlater.kb.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    reinvocationPolicy: IfNeeded
    clientConfig:
      service:
        name: slice-controller-webhook-service
        namespace: slice-controller-system
        path: /mutate-queued-later
    rules:
      - apiGroups: [batch]
        apiVersions: [v1]
        resources: [jobs]
        operations: [CREATE]
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        resources: [jobsets]
        operations: [CREATE]
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: [v1]
        resources: [leaderworkersets]
        operations: [CREATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters]
        operations: [CREATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayjobs]
        operations: [CREATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [statefulsets]
        operations: [CREATE]
      - apiGroups: [apps]
        apiVersions: [v1]
        resources: [deployments]
        operations: [CREATE]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayservices]
        operations: [CREATE]
    timeoutSeconds: 3
    matchConditions:
      - name: lacks-additions
        expression: |-
          (request.kind.kind == 'Job' ?
            [object.?spec.?template.orValue({})] :
          request.kind.kind == 'JobSet' ?
            object.?spec.?replicatedJobs.orValue([])
            .map(item, item.?template.?spec.?template.orValue({})) :
          request.kind.kind == 'LeaderWorkerSet' ?
            ([object.?spec.?leaderWorkerTemplate.?leaderTemplate.orValue({})]
            + [object.?spec.?leaderWorkerTemplate.?workerTemplate.orValue({})]) :
          request.kind.kind == 'RayCluster' ?
            ([object.?spec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({}))) :
          request.kind.kind == 'RayJob' ?
            ([object.?spec.?rayClusterSpec.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterSpec.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({}))) :
          request.kind.kind == 'StatefulSet' ?
            [object.?spec.?template.orValue({})] :
          request.kind.kind == 'Deployment' ?
            [object.?spec.?template.orValue({})] :
          request.kind.kind == 'RayService' ?
            ([object.?spec.?rayClusterConfig.?headGroupSpec.?template.orValue({})]
            + object.?spec.?rayClusterConfig.?workerGroupSpecs.orValue([])
            .map(item, item.?template.orValue({}))) : [])
          .exists(template,
            template.?metadata.?annotations[?'cloud.google.com/gke-tpu-slice-topology'].hasValue()
            && !template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-topology'].hasValue()
            && !(template.?metadata.?annotations[?'kueue.x-k8s.io/podset-required-topology'].hasValue()
              && (template.?metadata.?annotations[?'kueue.x-k8s.io/podset-slice-size'].hasValue()
                || template.?metadata.?annotations[?'cloud.google.com/skip-tpu-webhook-check'].hasValue()))
            && ['containers', 'initContainers'].exists(field,
              type(template.?spec[?field].orValue(null)) == list && template.spec[field].exists(container,
                ['limits', 'requests'].exists(part,
                  !(container.?resources[?part][?'google.com/tpu'].orValue(0) in [dyn(0), dyn('0'), dyn(null)]))))
            && string(template.?spec.?nodeSelector[?'cloud.google.com/gke-tpu-accelerator'].orValue('tpu7x'))
            .trim().lowerAscii() == 'tpu7x')
