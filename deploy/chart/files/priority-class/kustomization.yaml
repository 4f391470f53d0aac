# See docs/tasks/locked-down.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - priority-class.yaml

patches:
  - target: { kind: Deployment, name: slice-controller-controller-manager }
    patch: |
      - { op: add, path: /spec/template/spec/priorityClassName, value: slicegate }
