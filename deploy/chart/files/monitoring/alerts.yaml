apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: slicegate
  namespace: slice-controller-system
spec:
  groups:
    - name: slicegate
      rules:
        # The AdmissionCheck stays Active when the controller dies, so it cannot show this.
        - alert: SlicegateNoLeader
          expr: (sum(slicegate_leader) or vector(0)) == 0
          for: 2m
          labels: { severity: critical }
          annotations:
            summary: No replica leads, so no TPU job is admitted and no Slice is released.
            description: Run slicegate doctor, and look at the pods in slice-controller-system.

        - alert: SlicegateWorkloadLongPending
          expr: max(slicegate_longest_wait_seconds) > 900
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: A Workload has held quota for over 15 minutes without being Ready.
            description: Run slicegate status -A to find it, and slicegate explain for the cause.

        - alert: SlicegateSliceStuckDeleting
          expr: max(slicegate_longest_slice_deletion_seconds) > 600
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: A Slice has been terminating for over 10 minutes, and blocks its nodes.
            description: Run slicegate doctor to find it. Do not remove GKE's finalizer.

        # One job that never gets going, or many jobs that each get going and fail again.
        - alert: SlicegateRepeatedFailures
          expr: >-
            max(slicegate_most_failures_in_a_row) >= 3
            or sum(increase(slicegate_workload_failures_total[30m])) >= 10
          for: 1m
          labels: { severity: warning }
          annotations:
            summary: A job has failed 3 times in a row, or jobs 10 times in 30 minutes.
            description: Run slicegate status -A. With --quarantine-after, jobs avoid a failing cube.

        - alert: SlicegatePodsMissing
          expr: sum by (reason) (slicegate_workloads_missing_pods) > 0
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: For 10 minutes a job has held Slices and lacked pods ({{ $labels.reason }}).
            description: Run slicegate status -A to find it, and slicegate explain for the cause.

        - alert: SlicegatePodOnDeadHost
          expr: sum(slicegate_workloads_stuck_on_dead_hosts) > 0
          for: 2m
          labels: { severity: warning }
          annotations:
            summary: A dead host keeps a pod that slicegate may not remove, which can block its job.
            description: Run slicegate explain on the job for the command that frees it.

        - alert: SlicegateWatchBroken
          expr: min by (resource) (slicegate_cache_synced) == 0
          for: 5m
          labels: { severity: warning }
          annotations:
            summary: A replica cannot follow {{ $labels.resource }}.
            description: Its log has the cause, such as a missing CRD or permission.

        - alert: SlicegateCertificateExpiring
          expr: min by (server) (slicegate_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
          for: 10m
          labels: { severity: warning }
          annotations:
            summary: The {{ $labels.server }} certificate expires within 7 days.
            description: Renew the files under its path or, with none, see the log for why renewal fails.
