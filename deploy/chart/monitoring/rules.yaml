# A rule file for Prometheus, and the content of the chart's PrometheusRule.
# Each alert means that an operator must act. No tenant's claim can raise one on its own.
# `cluster` is the label, if any, by which your own Prometheus tells clusters apart.
groups:
  - name: stowage
    rules:
      - alert: StowageBridgeDown
        expr: absent(stowage_bridge_failing == 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of Stowage's bridge is both running and able to forward events.
          runbook_url: docs/runbook.md#silent-bridge
      - alert: StowageReviewsFail
        # It waits for longer than the range, so that a single error raises nothing.
        expr: sum by (cluster, function) (increase(stowage_bridge_reviews_total{result="error"}[5m])) > 0
        for: 6m
        labels: { severity: critical }
        annotations:
          summary: Reviews by {{ $labels.function }} end in an error.
          runbook_url: docs/runbook.md#failed-reviews
      - alert: StowageConsumerStopped
        expr: max by (cluster, concern) (stowage_consumer_silence_seconds) > 150
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: The controller {{ $labels.concern }} answers none of the sweep's probes.
          runbook_url: docs/runbook.md#stopped-consumer
      - alert: StowageProbeFails
        expr: max by (cluster, concern, check) (stowage_probe_failed) > 0
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: The controller {{ $labels.concern }} fails its {{ $labels.check }} check.
          runbook_url: docs/runbook.md#failed-probe
      - alert: StowageSweepSilent
        expr: time() - max by (cluster) (stowage_sweep_last_run_timestamp_seconds) > 300
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Stowage's sweep has not reported for five minutes.
          runbook_url: docs/runbook.md#silent-sweep
      - alert: StowageSweepFails
        expr: max by (cluster) (stowage_sweep_succeeded) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: Stowage's sweep cannot do all of its work.
          runbook_url: docs/runbook.md#function-errors
      - alert: StowageDriverFailedBack
        expr: max by (cluster, driver) (stowage_driver_failed_back) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: Stowage has stopped serving {{ $labels.driver }}.
          runbook_url: docs/runbook.md#fail-back
      - alert: StowageEntryStuck
        expr: max by (cluster) (stowage_stuck_entries) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A volume has no PV, or cannot be deleted without its Secret.
          runbook_url: docs/runbook.md#stuck-entry
      - alert: StowageDeadLetters
        expr: max by (cluster, concern) (stowage_queue_messages{state="dead"}) > 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: Messages for {{ $labels.concern }} could not be handled.
          runbook_url: docs/runbook.md#dead-letters
      - alert: StowageSourceUnreadable
        expr: min by (cluster) (max by (cluster, source) (stowage_source_up)) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: No bridge can read the ledger or a queue, so other alerts cannot fire.
          runbook_url: docs/runbook.md#unreadable-source
      - alert: StowageCertificateExpires
        expr: min by (cluster) (stowage_bridge_certificate_expiry_timestamp_seconds) - time() < 14 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The certificate of Stowage's webhooks ends within 14 days.
          runbook_url: docs/runbook.md#expiring-certificate
