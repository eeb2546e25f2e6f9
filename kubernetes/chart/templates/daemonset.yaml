{{- $tag := .Values.image.tag | default .Chart.AppVersion }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name | quote }}
  labels: {{- include "underpass.labels" . | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "underpass.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "underpass.labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "underpass.config" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: daemon
        prometheus.io/scrape: "true"
        prometheus.io/port: "9877"
    spec:
      # The daemon looks at the processes that it accelerates.
      hostPID: true
      serviceAccountName: {{ .Release.Name | quote }}
      # Only the agent, which has no privilege, gets a token.
      automountServiceAccountToken: false
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      initContainers:
        - name: module
          image: "{{ .Values.image.repository }}{{ if eq .Values.module.source "build" }}-builder{{ end }}:{{ $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [load-module, {{ .Values.module.source }}]
          securityContext: {privileged: true}
          volumeMounts:
            - {name: host, mountPath: /host, readOnly: true}
      containers:
        - name: daemon
          image: "{{ .Values.image.repository }}:{{ $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [underpass, daemon]
          # This gives it the module's device, the node's cgroup namespace, and no seccomp filter.
          securityContext: {privileged: true, readOnlyRootFilesystem: true}
          ports:
            - {name: metrics, containerPort: 9877}
          readinessProbe:
            httpGet: {path: /metrics, port: metrics}
            timeoutSeconds: 5
          resources: {{ toJson .Values.daemon.resources }}
          volumeMounts:
            - {name: config, mountPath: /etc/underpass}
            - {name: run, mountPath: /run/underpass}
            - {name: state, mountPath: /var/lib/underpass}
        - name: agent
          image: "{{ .Values.image.repository }}:{{ $tag }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command:
            - underpass-kubernetes
            - --node=$(NODE_NAME)
            {{- range .Values.namespaces }}
            - --namespace={{ . }}
            {{- end }}
            {{- with .Values.transitionNs }}
            - --
            - --transition-ns={{ . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- range .Values.agent.env }}
            - {{ toJson . }}
            {{- end }}
          # The daemon takes orders only from root.
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          resources: {{ toJson .Values.agent.resources }}
          volumeMounts:
            - {name: run, mountPath: /run/underpass, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}
      volumes:
        - {name: host, hostPath: {path: /}}
        - {name: cgroups, hostPath: {path: /sys/fs/cgroup}}
        - {name: state, hostPath: {path: /var/lib/underpass, type: DirectoryOrCreate}}
        - {name: run, emptyDir: {medium: Memory}}
        - {name: config, configMap: {name: {{ .Release.Name | quote }}}}
        - name: token
          projected:
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt}
              - downwardAPI:
                  items:
                    - {path: namespace, fieldRef: {fieldPath: metadata.namespace}}
