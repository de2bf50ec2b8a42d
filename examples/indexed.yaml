# 24 pieces of work, four at a time. Each pod learns its piece from JOB_COMPLETION_INDEX.
apiVersion: batch/v1
kind: Job
metadata:
  name: render-frames
spec:
  managedBy: jobwright.dev/controller
  completionMode: Indexed
  completions: 24
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: main
          image: busybox
          command: [sh, -c, 'echo "frame $JOB_COMPLETION_INDEX"; sleep 1']
