namespaces: [listed]
# Under emulation and without isolation, Redis would not pay.
transitionNs: 1000000
monitoring: {dashboard: true}
# The node has no kube-proxy.
agent:
  env:
    - {name: KUBERNETES_SERVICE_HOST, value: 10.0.2.2}
    - {name: KUBERNETES_SERVICE_PORT, value: "26443"}
