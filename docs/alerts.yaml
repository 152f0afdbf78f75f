# Example Prometheus rules for services.slipway.scuttle.metrics.
groups:
  - name: slipway
    rules:
      - alert: SlipwayNodeUnprotected
        expr: slipway_inhibitor_held == 0 and ignoring (outcome) slipway_last_departure_outcome{outcome="running"} == 0
        for: 10m
        annotations:
          summary: A shutdown of {{ $labels.instance }} would not wait for its drain. Run slipway doctor there.
      - alert: SlipwayDepartureUnclean
        expr: >-
          slipway_last_departure_outcome{outcome=~"forced|failed|cut-off|interrupted"} == 1
          and ignoring (outcome) time() - slipway_last_departure_start_time_seconds < 86400
        annotations:
          summary: The last departure of {{ $labels.instance }} was {{ $labels.outcome }}. Run slipway report there.
      - alert: SlipwayNodeNotBack
        expr: slipway_last_departure_outcome{outcome=~"returning|unhealthy"} == 1
        for: 15m
        annotations:
          summary: The node {{ $labels.instance }} is not back at work after its reboot. Run slipway status there.
      - alert: SlipwayDepartureBlocked
        expr: slipway_departure_waits > 0 and slipway_departure_left_seconds > 0
        for: 5m
        annotations:
          summary: The departure of {{ $labels.instance }} is waiting. Run slipway status there.
      - alert: SlipwayMetadataFailing
        expr: rate(slipway_metadata_failures_total[5m]) > 0.2
        for: 10m
        annotations:
          summary: The daemon on {{ $labels.instance }} could miss a cloud notice.
      - alert: SlipwayRebootPending
        expr: slipway_reboot_needed == 1
        for: 8d
        annotations:
          summary: The node {{ $labels.instance }} has needed a reboot for over a week. Run slipway-fleet status.
      - alert: SlipwayRebootBlocked
        expr: slipway_reboot_blocked == 1
        for: 2h
        annotations:
          summary: The reboot of {{ $labels.instance }} is blocked, and any roll with it. Run slipway-fleet status.
      - alert: SlipwaySlotHeld
        expr: slipway_slot_held_seconds > 3600
        annotations:
          summary: The node {{ $labels.instance }} has held its slot for an hour, which stops its group.
      - alert: SlipwayRolledBack
        expr: slipway_rolled_back == 1
        annotations:
          summary: The node {{ $labels.instance }} was rolled back, and the fleet is paused. Deploy a mended system.
      - alert: SlipwayCertificateExpiring
        expr: slipway_certificate_expiry_time_seconds - time() < 14 * 86400
        annotations:
          summary: The client certificate of {{ $labels.instance }} expires within two weeks.
