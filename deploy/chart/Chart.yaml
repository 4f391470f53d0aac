apiVersion: v2
name: slicegate
description: A Kueue admission-check controller that forms GKE TPU Slices
type: application
# `npm version` writes both of these from package.json.
version: 0.3.0
appVersion: 0.3.0
# ValidatingAdmissionPolicy and the preStop sleep need 1.30. The suffix admits GKE's versions.
kubeVersion: '>=1.30.0-0'
