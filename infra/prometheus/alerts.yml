groups:
  - name: turnwire
    rules:
      # `increase` alone would miss the first one, as a series is born with the value 1. The second
      # line finds a new series. The third finds one that a restart at the same address reset.
      - alert: TurnwireOutcomeUnknown
        expr: |
          sum by (tool) (
            increase(turnwire_calls_total{status="outcome_unknown"}[15m]) > 0
            or (last_over_time(turnwire_calls_total{status="outcome_unknown"}[15m]) unless last_over_time(turnwire_calls_total[5m] offset 15m))
            or (turnwire_calls_total{status="outcome_unknown"} and on (job, instance) time() - process_start_time_seconds < 1200)
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: A call of {{ $labels.tool }} may or may not have had its effect.
          runbook_url: docs/runbook.md#turnwireoutcomeunknown

      - alert: TurnwirePartitionsUnserved
        # 12 is `partitions` in turnwire.yaml.
        expr: (sum(turnwire_partitions) or vector(0)) < 12
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Generators serve only {{ $value }} partitions. Conversations on the others wait.
          runbook_url: docs/runbook.md#turnwirepartitionsunserved

      - alert: TurnwireServiceDown
        expr: up{job=~"turnwire.*"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer."
          runbook_url: docs/runbook.md#turnwireservicedown

      - alert: TurnwireExecutorBehind
        expr: max by (executor) (turnwire_backlog_age_seconds) > 20
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.executor }} stay unanswered for over 20 s.
          runbook_url: docs/runbook.md#turnwireexecutorbehind

      - alert: TurnwireTurnsFailing
        expr: |
          sum by (agent) (rate(turnwire_turns_total{outcome="failed"}[10m]))
            / sum by (agent) (rate(turnwire_turns_total[10m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Over 5% of the turns of {{ $labels.agent }} fail.
          runbook_url: docs/runbook.md#turnwireturnsfailing

      - alert: TurnwireModelErrors
        expr: sum by (model, code) (rate(turnwire_model_errors_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Calls to {{ $labels.model }} keep failing with {{ $labels.code }}.
          runbook_url: docs/runbook.md#turnwiremodelerrors

      - alert: TurnwireModelDown
        expr: min by (model) (turnwire_model_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.model }} is down, and its agents use their other models."
          runbook_url: docs/runbook.md#turnwiremodeldown

      - alert: TurnwireModelSaturated
        expr: sum by (model) (turnwire_model_queue) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Turns have been queueing for {{ $labels.model }} for ten minutes.
          runbook_url: docs/runbook.md#turnwiremodelsaturated

      - alert: TurnwireParseFailures
        expr: |
          sum by (model) (rate(turnwire_parse_failures_total[15m]))
            / sum by (model) (rate(turnwire_model_seconds_count[15m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over 10% of the answers of {{ $labels.model }} hold unreadable calls.
          runbook_url: docs/runbook.md#turnwireparsefailures

      - alert: TurnwireDeadLetters
        expr: sum(increase(turnwire_dead_letters_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Records could not be read, and went to the dead letters.
          runbook_url: docs/runbook.md#turnwiredeadletters

      # The count is often there from a generator's first scrape, so `increase` would miss it.
      - alert: TurnwireRecordsLost
        expr: |
          sum by (topic) (
            turnwire_lost_records_total
              unless turnwire_lost_records_total == turnwire_lost_records_total offset 1h
          ) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted records of {{ $labels.topic }} before a generator had read them.
          runbook_url: docs/runbook.md#turnwirerecordslost

      - alert: TurnwirePartitionsRestarting
        expr: sum(increase(turnwire_partition_restarts_total[10m])) > 20
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Generators keep dropping partitions after errors.
          runbook_url: docs/runbook.md#turnwirepartitionsrestarting

      - alert: TurnwireGatewayErrors
        expr: |
          (sum(rate(turnwire_http_requests_total{status=~"5.."}[10m])) or vector(0))
            / sum(rate(turnwire_http_requests_total[10m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the gateway's answers are server errors.
          runbook_url: docs/runbook.md#turnwiregatewayerrors
