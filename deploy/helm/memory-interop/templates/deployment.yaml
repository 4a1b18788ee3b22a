{{- $name := include "memory-interop.name" . }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "memory-interop.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "memory-interop.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "memory-interop.selector" . | nindent 8 }}
      annotations:
        checksum/settings: {{ include (print .Template.BasePath "/secret.yaml") . | sha256sum }}
        {{- with .Values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      # A Service's variables, such as MEMORY_INTEROP_PORT, would look like settings.
      enableServiceLinks: false
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      containers:
        - name: server
          image: "{{ required "Set image.repository to where you pushed the image of deploy/Dockerfile." .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: {{ concat (list "serve" "--host" "0.0.0.0" "--port" "8765" "--no-admin-token") .Values.extraArgs | toJson }}
          ports:
            - name: http
              containerPort: 8765
          env:
            - name: MEMORY_INTEROP_CONFIG
              value: /etc/memory-interop/config.toml
            {{- with .Values.postgresql }}
            - name: MEMORY_INTEROP_LOCATION
              valueFrom:
                secretKeyRef:
                  name: {{ .existingSecret | default $name | quote }}
                  key: {{ ternary "url" .key (empty .existingSecret) | quote }}
            {{- end }}
            {{- with .Values.adminToken }}
            {{- if or .existingSecret .value }}
            - name: MEMORY_INTEROP_ADMIN_TOKEN
              valueFrom:
                secretKeyRef:
                  name: {{ .existingSecret | default $name | quote }}
                  key: {{ ternary "token" .key (empty .existingSecret) | quote }}
            {{- end }}
            {{- end }}
            {{- if not (has .Values.embedder (list "default" "none")) }}
            # The image's own models are read-only here, and another must be downloaded somewhere.
            - name: HF_HOME
              value: /tmp/models
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- with .Values.envFromSecrets }}
          envFrom:
            {{- range . }}
            - secretRef:
                name: {{ quote . }}
            {{- end }}
          {{- end }}
          {{- range $probe, $path := dict "startup" "/healthz" "liveness" "/healthz" "readiness" "/readyz" }}
          {{ $probe }}Probe:
            httpGet:
              path: {{ $path }}
              port: http
            {{- with get $.Values.probes $probe }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          lifecycle:
            # Requests keep arriving for a moment after a pod is told to stop.
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: config
              mountPath: /etc/memory-interop
              readOnly: true
            - name: tmp
              mountPath: /tmp
      volumes:
        - name: config
          secret:
            secretName: {{ $name }}
            items:
              - key: config.toml
                path: config.toml
        - name: tmp
          emptyDir: {}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "memory-interop.selector" . | nindent 14 }}
      {{- range $field := list "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $field }}
      {{ $field }}:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
