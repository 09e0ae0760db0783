# For `promtool test rules`. Each alert has series that must fire it, and near misses that must not.
rule_files:
  - ../../deploy/monitoring/alerts.yaml
evaluation_interval: 1m

tests:
  - name: a server that stays not ready fires, and one that is draining does not
    interval: 1m
    input_series:
      - series: quantwire_ready{job="q", instance="stuck"}
        values: 0x10
      - series: quantwire_ready{job="q", instance="draining"}
        values: 1x8 0 0
    alert_rule_test:
      - eval_time: 10m
        alertname: QuantwireNotReady
        exp_alerts:
          - exp_labels: {severity: critical, job: q, instance: stuck}
            exp_annotations: {summary: "stuck runs, but is not ready."}

  - name: a server that stops answering fires, and another program does not
    interval: 1m
    input_series:
      - series: up{job="q", instance="server"}
        values: 1 1 0x20
      - series: quantwire_build_info{job="q", instance="server", isa="avx2"}
        values: 1 1 stale
      - series: up{job="q", instance="other"}
        values: 1 1 0x20
    alert_rule_test:
      - eval_time: 5m
        alertname: QuantwireDown
      - eval_time: 20m
        alertname: QuantwireDown
        exp_alerts:
          - exp_labels: {severity: critical, job: q, instance: server}
            exp_annotations: {summary: server does not answer scrapes.}

  - name: the server's own errors fire above one call in a hundred, and bad arguments never do
    interval: 1m
    input_series:
      - series: grpc_server_handled_total{job="broken", grpc_service="quantwire.v1.Quantizer", grpc_code="OK"}
        values: 0+980x20
      - series: grpc_server_handled_total{job="broken", grpc_service="quantwire.v1.Quantizer", grpc_code="Internal"}
        values: 0+20x20
      - series: grpc_server_handled_total{job="broken", grpc_service="grpc.health.v1.Health", grpc_code="OK"}
        values: 0+9000x20
      - series: grpc_server_handled_total{job="sound", grpc_service="quantwire.v1.Quantizer", grpc_code="InvalidArgument"}
        values: 0+995x20
      - series: grpc_server_handled_total{job="sound", grpc_service="quantwire.v1.Quantizer", grpc_code="Unavailable"}
        values: 0+5x20
    alert_rule_test:
      - eval_time: 8m
        alertname: QuantwireErrors
      - eval_time: 20m
        alertname: QuantwireErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: broken}
            exp_annotations: {summary: 2% of calls fail or time out.}

  - name: lasting refusals fire, and neither a burst nor those that clients work around do
    interval: 1m
    input_series:
      - series: quantwire_refusals_total{job="q", reason="max_streams"}
        values: 0+1x20
      - series: quantwire_refusals_total{job="q", reason="max_memory"}
        values: 0x14 900x5
      - series: quantwire_refusals_total{job="q", reason="max_group_span"}
        values: 0+50x20
      - series: quantwire_refusals_total{job="q", reason="shutting_down"}
        values: 0+50x20
    alert_rule_test:
      - eval_time: 17m
        alertname: QuantwireRefusals
        exp_alerts:
          - exp_labels: {severity: warning, job: q, reason: max_streams}
            exp_annotations: {summary: "Calls keep being refused: max_streams."}

  - name: clipping counts both sides together, for each type apart
    interval: 1m
    input_series:
      - series: quantwire_elements_total{job="q", operation="quantize", dtype="int8", profile="onnx"}
        values: 0+1000x30
      - series: quantwire_clipped_total{job="q", operation="quantize", dtype="int8", profile="onnx", side="low"}
        values: 0+8x30
      - series: quantwire_clipped_total{job="q", operation="quantize", dtype="int8", profile="onnx", side="high"}
        values: 0+7x30
      - series: quantwire_elements_total{job="q", operation="quantize", dtype="int16", profile="onnx"}
        values: 0+100000x30
      - series: quantwire_clipped_total{job="q", operation="quantize", dtype="int16", profile="onnx", side="high"}
        values: 0+500x30
    alert_rule_test:
      - eval_time: 10m
        alertname: QuantwireClipping
      - eval_time: 30m
        alertname: QuantwireClipping
        exp_alerts:
          - exp_labels: {severity: warning, job: q, operation: quantize, dtype: int8, profile: onnx}
            exp_annotations:
              summary: 1.5% of values are clipped to fit int8. The data may have left its calibrated range.

  - name: NaNs fire while they keep coming
    interval: 1m
    input_series:
      - series: quantwire_nan_total{job="q", operation="quantize", dtype="int8"}
        values: 0+1x30
      - series: quantwire_nan_total{job="q", operation="cast", dtype="float16"}
        values: 0 7x29
    alert_rule_test:
      - eval_time: 30m
        alertname: QuantwireNaNs
        exp_alerts:
          - exp_labels: {severity: info, job: q, operation: quantize, dtype: int8}
            exp_annotations: {summary: Input to quantize keeps holding NaN.}

  - name: overflows fire while they keep coming
    interval: 1m
    input_series:
      - series: quantwire_overflow_total{job="q", operation="cast", dtype="float16"}
        values: 0+1x30
      - series: quantwire_overflow_total{job="q", operation="cast", dtype="bfloat16"}
        values: 0 7x29
    alert_rule_test:
      - eval_time: 30m
        alertname: QuantwireOverflows
        exp_alerts:
          - exp_labels: {severity: warning, job: q, operation: cast, dtype: float16}
            exp_annotations: {summary: Finite values keep becoming infinite in cast (float16).}

  - name: having no metrics fires, but not while one server is left
    interval: 1m
    input_series:
      - series: quantwire_build_info{job="q", instance="first"}
        values: 1 stale
      - series: quantwire_build_info{job="q", instance="last"}
        values: 1x15 stale
    alert_rule_test:
      - eval_time: 20m
        alertname: QuantwireAbsent
      - eval_time: 30m
        alertname: QuantwireAbsent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No server's metrics are being scraped.}
