# For `promtool test rules`: each alert fires on its fault, and none on a healthy service.
rule_files: [../../docker/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a healthy service, with failing probes, callers' mistakes, one burst and one restart
    interval: 1m
    input_series:
      - {series: 'up{job="fcos", instance="a"}', values: 1x5 0 1x10}
      - {series: 'process_start_time_seconds{job="fcos", instance="a"}', values: 1x5 _ 400x10}
      - {series: 'fcos_queue_depth{instance="a"}', values: 2x7 128 2x8}
      - {series: 'fcos_queue_capacity{instance="a"}', values: 128x17}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="2"}', values: 0+97x17}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="5"}', values: 0+100x17}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="+Inf"}', values: 0+100x17}
      - {series: 'fcos_request_duration_seconds_count{route="/detect", status="200"}', values: 0+100x17}
      - {series: 'fcos_request_duration_seconds_count{route="/detect", status="400"}', values: 0+50x17}
      - {series: 'fcos_request_duration_seconds_count{route="/detect", status="503"}', values: 0+2x17}
      - {series: 'fcos_request_duration_seconds_count{route="/readyz", status="503"}', values: 0+50x17}
    promql_expr_test:
      - expr: max_over_time(ALERTS{alertstate="firing"}[17m])
        eval_time: 17m
        exp_samples: []

  - name: slow replies, which quick refusals do not hide
    interval: 1m
    input_series:
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="2"}', values: 0+50x10}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="5"}', values: 0+100x10}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="200", le="+Inf"}', values: 0+100x10}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="503", le="2"}', values: 0+9000x10}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="503", le="5"}', values: 0+9000x10}
      - {series: 'fcos_request_duration_seconds_bucket{route="/detect", status="503", le="+Inf"}', values: 0+9000x10}
    alert_rule_test:
      - alertname: FcosSlow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The p95 latency is over 2 s.}

  - name: one request in ten fails
    interval: 1m
    input_series:
      - {series: 'fcos_request_duration_seconds_count{route="/detect", status="200"}', values: 0+90x10}
      - {series: 'fcos_request_duration_seconds_count{route="/detect", status="504"}', values: 0+10x10}
    alert_rule_test:
      - alertname: FcosErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: Over 5% of requests end in a 5xx.}

  - name: a queue stays long
    interval: 1m
    input_series:
      - {series: 'fcos_queue_depth{instance="a"}', values: 100x10}
      - {series: 'fcos_queue_capacity{instance="a"}', values: 128x10}
    alert_rule_test:
      - alertname: FcosSaturated
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: The queue of a is over half full. Add replicas.}

  - name: one replica stops answering and another leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="fcos", instance="a"}', values: 1x30}
      - {series: 'up{job="fcos", instance="b"}', values: 1x5 0x24}
      - {series: 'up{job="fcos", instance="c"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: FcosReplicaDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, job: fcos, instance: b}
            exp_annotations: {summary: The replica at b does not answer.}
      - alertname: FcosReplicaGone
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A replica has stopped, or the service was scaled down, in the last 15 minutes.
      - {alertname: FcosReplicaGone, eval_time: 25m, exp_alerts: []}
      - {alertname: FcosNoReplicas, eval_time: 10m, exp_alerts: []}

  - name: a crash loop
    interval: 1m
    input_series:
      - {series: 'process_start_time_seconds{job="fcos", instance="a"}', values: 0+60x5}
    alert_rule_test:
      - alertname: FcosReplicaRestarting
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, job: fcos, instance: a}
            exp_annotations: {summary: The replica at a keeps restarting.}

  - name: the last replica leaves DNS
    interval: 1m
    input_series:
      - {series: 'up{job="fcos", instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - alertname: FcosNoReplicas
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica is answering.}
