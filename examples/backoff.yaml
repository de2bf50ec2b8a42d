# Fails now and then, and is retried after 2s, 4s, 8s... in place of the usual 10s, 20s, 40s...
apiVersion: batch/v1
kind: Job
metadata:
  name: flaky-import
  annotations:
    jobwright.dev/backoff-base: 2s
    jobwright.dev/backoff-max: 1m
spec:
  managedBy: jobwright.dev/controller
  template:
    metadata:
      annotations:
        # Read only by the demo, whose simulated node fails the first two pods.
        demo.jobwright.dev/failures: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'sleep 1; exit $((RANDOM % 2))']
