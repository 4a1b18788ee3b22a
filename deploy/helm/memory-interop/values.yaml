image:
  # Required. No image is published: build deploy/Dockerfile and push it to your registry.
  repository: ""
  tag: ""  # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []  # names of Secrets

replicas: 2

# Required: a Secret that holds the postgresql:// URL, or the URL itself, for which the chart makes one.
postgresql:
  existingSecret: ""
  key: url
  url: ""

# The same two ways. Without either, make tokens with `memory-interop token create` in a pod.
adminToken:
  existingSecret: ""
  key: token
  value: ""

embedder: default
backend: native
# Text, numbers, booleans or lists. They are kept in a Secret.
backendOptions: {}
# Each pod's cache of search indexes. Keep it well under the memory limit.
cacheBytes: 1073741824

# More options for `memory-interop serve`, such as those for sign-in and quotas:
# [--oidc-issuer=https://login.example.org, --oidc-audience=memory, --max-space-bytes=500MB]
extraArgs: []
extraEnv: []
# Names of Secrets whose keys become variables, such as an embedding provider's API key.
envFromSecrets: []

resources:
  requests:
    cpu: "1"
    memory: 2Gi
  limits:
    memory: 2Gi

# /healthz does not ask the database, so that its outage takes pods out of the Service and restarts none.
probes:
  startup: {periodSeconds: 2, failureThreshold: 90, timeoutSeconds: 5}
  liveness: {periodSeconds: 20, failureThreshold: 3, timeoutSeconds: 10}
  readiness: {periodSeconds: 10, failureThreshold: 2, timeoutSeconds: 10}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  seccompProfile:
    type: RuntimeDefault

service:
  type: ClusterIP
  port: 8765

ingress:
  enabled: false
  className: ""
  host: ""
  tlsSecret: ""
  annotations: {}

serviceAccountName: ""
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
