# For `promtool test rules`. A sample comes each minute; `_` is a missing one.
rule_files: [../../infra/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: an unknown outcome fires at once, ends, and fires again for the next
    interval: 1m
    input_series:
      - series: turnwire_calls_total{job="g", instance="a", tool="pay", status="outcome_unknown"}
        values: _x60 1+0x29 2+0x10
      - series: process_start_time_seconds{job="g", instance="a"}
        values: 0+0x100
    promql_expr_test:
      - &quiet {eval_time: 59m, expr: &alert 'count(ALERTS{alertname="TurnwireOutcomeUnknown"})', exp_samples: []}
      - &firing {eval_time: 60m, expr: *alert, exp_samples: [{labels: "{}", value: 1}]}
      - {<<: *quiet, eval_time: 89m}
      - {<<: *firing, eval_time: 90m}

  - name: it keeps firing if the generator dies right afterwards
    interval: 1m
    input_series:
      - series: turnwire_calls_total{job="g", instance="a", tool="pay", status="outcome_unknown"}
        values: _x60 1 stale
    promql_expr_test:
      - {<<: *firing, eval_time: 70m}

  - name: it fires when a restarted generator's count is the same as before
    interval: 1m
    input_series:
      - series: turnwire_calls_total{job="g", instance="a", tool="pay", status="outcome_unknown"}
        values: 1+0x59 stale _ 1+0x5
      - series: process_start_time_seconds{job="g", instance="a"}
        values: 0+0x59 3600+0x10
    promql_expr_test:
      - {<<: *quiet, eval_time: 61m}
      - {<<: *firing, eval_time: 62m}

  - name: a failed scrape does not bring back an old one
    interval: 1m
    input_series:
      - series: turnwire_calls_total{job="g", instance="a", tool="pay", status="outcome_unknown"}
        values: 1+0x44 stale 1+0x20
      - series: process_start_time_seconds{job="g", instance="a"}
        values: 0+0x70
    promql_expr_test:
      - {<<: *quiet, eval_time: 60m}

  - name: every other alert fires in a system where everything is wrong
    interval: 1m
    input_series:
      - {series: 'up{job="turnwire-generator"}', values: 0+0x30}
      - {series: 'turnwire_backlog_age_seconds{executor="e"}', values: 0+60x30}
      - {series: 'turnwire_turns_total{agent="a", outcome="failed"}', values: 0+5x30}
      - {series: 'turnwire_model_errors_total{model="m", code="model_unavailable"}', values: 0+5x30}
      - {series: 'turnwire_model_queue{model="m"}', values: 9+0x30}
      - {series: 'turnwire_model_seconds_count{model="m"}', values: 0+5x30}
      - {series: 'turnwire_parse_failures_total{model="m"}', values: 0+1x30}
      - {series: turnwire_dead_letters_total, values: 0+1x30}
      - {series: 'turnwire_lost_records_total{topic="t"}', values: 3+0x30}
      - {series: turnwire_partition_restarts_total, values: 0+12x30}
      - {series: 'turnwire_http_requests_total{status="503"}', values: 0+5x30}
    promql_expr_test:
      - eval_time: 30m
        expr: count(ALERTS{alertstate="firing"})
        exp_samples: [{labels: "{}", value: 11}]
