# Object names and the Deployment's selector are those of Google's controller, so that applying
# this replaces it in place. See docs/tasks/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# The chart shares the manifests in chart/files. This folder has a link to each of them.
resources:
  - namespace.yaml
  - chart/files/rbac.yaml
  - chart/files/node-policy.yaml
  - chart/files/repair.yaml
  - chart/files/slicepolicy.yaml
  - chart/files/reader.yaml
  - deployment.yaml
  - chart/files/services.yaml
  - chart/files/webhooks.yaml
  - chart/files/flow-schema.yaml

images:
  - name: slicegate
    newName: slicegate # Name the image that you built and pushed.
    newTag: 0.3.0

# These are optional. `monitoring` needs the Prometheus Operator.
# components:
#   - chart/files/monitoring
#   - chart/files/network-policy
#   - chart/files/priority-class
