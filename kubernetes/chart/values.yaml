# Pods in these namespaces may opt in, by the label underpass/accelerate=true. An accelerated pod can
# attack its node through speculation, so list only those whose users you trust with the node.
namespaces: []

image:
  repository: localhost/underpass
  # The chart's appVersion, if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

module:
  # "node" loads the module of the node's underpass-dkms package. "build" compiles it against the
  # node's headers, in the image whose repository ends in -builder.
  source: node

# The cost of a transition for the model. Each node measures its own if this is null.
transitionNs: null

guard:
  targets: measured
  intervalSeconds: 10

monitoring:
  # A PodMonitor and a PrometheusRule, for the Prometheus operator.
  operator: false
  # A ConfigMap with the label that Grafana's sidecar looks for.
  dashboard: false
  # Further labels for those three.
  labels: {}

daemon:
  resources:
    requests: {cpu: 50m, memory: 64Mi}

agent:
  env: []
  resources:
    requests: {cpu: 5m, memory: 32Mi}

nodeSelector:
  kubernetes.io/os: linux
  kubernetes.io/arch: amd64
tolerations: []
