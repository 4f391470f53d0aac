# Object names and the Deployment's selector are those of Google's controller, so that applying
# this replaces it in place. See docs/tasks/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - namespace.yaml
  - rbac.yaml
  - node-policy.yaml
  - repair.yaml
  - slicepolicy.yaml
  - reader.yaml
  - deployment.yaml
  - services.yaml
  - webhooks.yaml
  - flow-schema.yaml

images:
  - name: slicegate
    newName: slicegate # Name the image that you built and pushed.
    newTag: 0.3.0

# These are optional. `monitoring` needs the Prometheus Operator.
# components:
#   - monitoring
#   - network-policy
#   - priority-class
