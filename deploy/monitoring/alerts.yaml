groups:
  - name: quantwire
    rules:
      - alert: QuantwireNotReady
        expr: quantwire_ready == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} runs, but is not ready."

      - alert: QuantwireDown
        # A target that cannot be scraped has only `up`, so its past says whether it is a server.
        expr: up == 0 and on (job, instance) max_over_time(quantwire_build_info[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: QuantwireAbsent
        # With no pod, or none that is scraped, every other alert is silent.
        expr: absent(quantwire_build_info)
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: No server's metrics are being scraped.

      - alert: QuantwireErrors
        expr: |
          sum by (job) (rate(grpc_server_handled_total{grpc_service="quantwire.v1.Quantizer",
            grpc_code=~"Unknown|Internal|DataLoss|Unavailable|DeadlineExceeded"}[5m]))
          / sum by (job) (rate(grpc_server_handled_total{grpc_service="quantwire.v1.Quantizer"}[5m]))
          > 0.01
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail or time out."

      - alert: QuantwireRefusals
        # Clients answer max_group_span by calibrating first, and shutting_down by going elsewhere.
        expr: |
          sum by (job, reason) (rate(quantwire_refusals_total{reason!~"max_group_span|shutting_down"}[5m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Calls keep being refused: {{ $labels.reason }}."

      - alert: QuantwireClipping
        expr: |
          sum by (job, operation, dtype, profile) (rate(quantwire_clipped_total[5m]))
          / sum by (job, operation, dtype, profile) (rate(quantwire_elements_total[5m]))
          > 0.01
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of values are clipped to fit {{ $labels.dtype }}.
            The data may have left its calibrated range.

      - alert: QuantwireNaNs
        expr: sum by (job, operation, dtype) (rate(quantwire_nan_total[5m])) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "Input to {{ $labels.operation }} keeps holding NaN."

      - alert: QuantwireOverflows
        expr: sum by (job, operation, dtype) (rate(quantwire_overflow_total[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "Finite values keep becoming infinite in {{ $labels.operation }} ({{ $labels.dtype }})."
