{{- $image := .Values.image }}
{{- $repository := required "Set image.repository to where you pushed the image, such as REGISTRY/slicegate." $image.repository }}
{{- $version := $image.digest | default $image.tag | default .Chart.AppVersion | trimPrefix "@" }}
{{- $version = print (ternary "@" ":" (hasPrefix "sha256:" $version)) $version -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "slicegate.metadata" (list $ "slice-controller-controller-manager") | nindent 2 }}
    {{- include "slicegate.selector" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: {{- include "slicegate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "slicegate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: slice-controller-controller-manager
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      {{- with include "slicegate.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: manager
          image: {{ print $repository $version | quote }}
          imagePullPolicy: {{ $image.pullPolicy }}
          command: [/manager]
          args:
            - --leader-elect
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8443
            {{- if .Values.certManager.enabled }}
            - --webhook-cert-path=/etc/slicegate/tls
            - --metrics-cert-path=/etc/slicegate/tls
            {{- end }}
            {{- range $flag, $value := .Values.flags }}
            {{- /* JSON writes a large number in full, where a template would write 1e+06. */}}
            - {{ print "--" $flag "=" (toJson $value | trimAll "\"") | quote }}
            {{- end }}
            {{- range $gate, $isOn := .Values.featureGates }}
            - --feature-gates={{ $gate }}={{ $isOn }}
            {{- end }}
          {{- with .Values.env }}
          env: {{- toYaml . | nindent 12 }}
          {{- end }}
          ports:
            - { name: webhook-server, containerPort: 9443, protocol: TCP }
            - { name: metrics, containerPort: 8443, protocol: TCP }
            - { name: probes, containerPort: 8081, protocol: TCP }
          startupProbe:
            httpGet: { path: /healthz, port: 8081 }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: 8081 }
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: 8081 }
            periodSeconds: 5
            timeoutSeconds: 5
          lifecycle:
            preStop:
              sleep: { seconds: 5 }
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      {{- if .Values.certManager.enabled }}
          volumeMounts:
            - { name: tls, mountPath: /etc/slicegate/tls, readOnly: true }
      volumes:
        - name: tls
          secret:
            secretName: {{ include "slicegate.certificateSecret" . }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "slicegate.metadata" (list $ "slice-controller-controller-manager") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "slicegate.selector" . | nindent 6 }}
