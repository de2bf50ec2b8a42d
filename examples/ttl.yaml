# Is deleted, with its pod, five seconds after it finishes.
apiVersion: batch/v1
kind: Job
metadata:
  name: short-lived
spec:
  managedBy: jobwright.dev/controller
  ttlSecondsAfterFinished: 5
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'echo done']
