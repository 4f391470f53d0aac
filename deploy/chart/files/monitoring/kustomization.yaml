# Needs the Prometheus Operator's CRDs. See docs/reference/metrics.md.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scraping.yaml
  - alerts.yaml

configMapGenerator:
  - name: slicegate-dashboard
    namespace: slice-controller-system
    files: [slicegate.json=dashboard.json]
    options:
      disableNameSuffixHash: true
      # The label that Grafana's dashboard sidecar looks for.
      labels: { grafana_dashboard: '1' }
