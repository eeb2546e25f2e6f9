# A Redis with its clients beside it. They end at their first failed request, and nothing is restarted.
apiVersion: v1
kind: Pod
metadata:
  name: redis
  labels: {underpass/accelerate: "true"}
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  securityContext: {seccompProfile: {type: RuntimeDefault}}
  containers:
    - name: server
      image: localhost/redis:test
      command: [redis-server, --save, ""]
    - name: clients
      image: localhost/redis:test
      command:
        - sh
        - -c
        - until redis-cli ping; do sleep 1; done; exec redis-benchmark -l -c 10 -t incr >/dev/null
      resources: {limits: {cpu: 50m}}
