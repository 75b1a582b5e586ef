groups:
  - name: fcos
    rules:
      - alert: FcosSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (
            rate(fcos_request_duration_seconds_bucket{route=~".*detect.*", status="200"}[5m])
          )) > 2
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The p95 latency is over 2 s.

      - alert: FcosErrors
        expr: |
          sum(rate(fcos_request_duration_seconds_count{route=~".*detect.*", status=~"5.."}[5m]))
            / sum(rate(fcos_request_duration_seconds_count{route=~".*detect.*"}[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of requests end in a 5xx.

      - alert: FcosSaturated
        expr: avg_over_time(fcos_queue_depth[2m]) / fcos_queue_capacity > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The queue of {{ $labels.instance }} is over half full. Add replicas.

      - alert: FcosReplicaDown
        expr: up{job="fcos"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The replica at {{ $labels.instance }} does not answer.

      # A stopped container leaves DNS, and its `up` series ends without ever being 0.
      - alert: FcosReplicaGone
        expr: count(up{job="fcos"}) < max_over_time(count(up{job="fcos"})[15m:15s])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A replica has stopped, or the service was scaled down, in the last 15 minutes.

      - alert: FcosReplicaRestarting
        expr: changes(process_start_time_seconds{job="fcos"}[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: The replica at {{ $labels.instance }} keeps restarting.

      - alert: FcosNoReplicas
        expr: absent(up{job="fcos"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica is answering.
