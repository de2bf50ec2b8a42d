# "Alerts" in docs/operation.md says what to do about each.
groups:
  - name: jobwright
    rules:
      - alert: JobwrightServiceDown
        expr: >-
          absent(jobwright_build_info{job="job-tracker"})
          or absent(jobwright_build_info{job="backoff-scheduler"})
          or absent(jobwright_build_info{job="ttl-cleaner"})
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No replica of {{ $labels.job }} answers."

      - alert: JobwrightNoLeaseHeld
        expr: max by (job) (jobwright_replicas) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "No replica of {{ $labels.job }} holds a Lease, so none works."

      - alert: JobwrightNatsUnreachable
        expr: min by (job) (jobwright_bus_connected) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A replica of {{ $labels.job }} cannot reach NATS."

      - alert: JobwrightRetriesUnanswered
        expr: sum(jobwright_tracker_retries_unanswered) > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} Jobs cannot retry, because no scheduler answers."

      - alert: JobwrightJobsUnrecorded
        expr: sum(jobwright_tracker_unrecorded_jobs) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} finished Jobs wait for the ledger and cannot be deleted."

      - alert: JobwrightApiErrors
        expr: >-
          sum by (job) (rate(jobwright_api_requests_total{code=~"none|401|429|5.."}[5m]))
          / sum by (job) (rate(jobwright_api_requests_total[5m])) > 0.1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the API requests of {{ $labels.job }} fail."

      - alert: JobwrightWatchFailing
        expr: sum by (job, resource) (rate(jobwright_watch_restarts_total{cause="error"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} keeps losing its watch of {{ $labels.resource }}."

      # A refused create is usually a namespace's quota, which is its owner's concern.
      - alert: JobwrightWritesRefused
        expr: >-
          sum by (step, code)
          (rate(jobwright_tracker_step_failures_total{step!="create_pod", code=~"400|403|422"}[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "The step {{ $labels.step }} keeps being refused with {{ $labels.code }}."

      - alert: JobwrightTrackerBehind
        expr: histogram_quantile(0.9, sum by (le) (rate(jobwright_tracker_queue_wait_seconds_bucket[5m]))) > 10
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Jobs wait more than 10 s for a turn."

      - alert: JobwrightCleanupFailing
        expr: sum by (kind) (rate(jobwright_cleaner_deletions_total{result="error"}[10m])) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Deleting an expired {{ $labels.kind }} keeps failing."

      # The last term sees a counter's first sample, which increase() does not.
      - alert: JobwrightUnreadableInput
        expr: >-
          sum by (job) (
            increase(jobwright_bus_messages_total{result="undecodable"}[30m]) > 0
            or increase(jobwright_undecodable_objects_total[30m]) > 0
            or (jobwright_undecodable_objects_total > 0 unless jobwright_undecodable_objects_total offset 30m)
          )
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.job }} skipped an object or a message that it cannot read."
