{{- if .Values.certManager.enabled }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slicegate.metadata" (list $ "slicegate") | nindent 2 }}
spec:
  secretName: {{ include "slicegate.certificateSecret" . }}
  dnsNames:
    - {{ include "slicegate.webhookHost" . }}
  issuerRef: {{- .Values.certManager.issuerRef | default (dict "kind" "Issuer" "name" "slicegate-authority") | toYaml | nindent 4 }}
{{- if not .Values.certManager.issuerRef }}
{{- /*
A self-signed certificate would change the caBundle at each renewal, up to a minute before the pods
see their new files. An authority that outlives the certificate avoids that.
*/}}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "slicegate.metadata" (list $ "slicegate-self-signed") | nindent 2 }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {{- include "slicegate.metadata" (list $ "slicegate-authority") | nindent 2 }}
spec:
  isCA: true
  commonName: slicegate-authority
  duration: 87600h0m0s
  privateKey: { rotationPolicy: Never }
  secretName: slicegate-authority
  issuerRef: { kind: Issuer, name: slicegate-self-signed }
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata: {{- include "slicegate.metadata" (list $ "slicegate-authority") | nindent 2 }}
spec:
  ca: { secretName: slicegate-authority }
{{- end }}
{{- end }}
