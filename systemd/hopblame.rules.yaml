# Prometheus rules, for a scrape job named hopblame.
groups:
  # The agent cannot raise these itself, so load them even if it sends its own alerts.
  - name: hopblame-agent
    rules:
      - alert: HopblameDown
        expr: up{job="hopblame"} == 0 or absent(up{job="hopblame"})
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: "The agent {{ $labels.instance }} cannot be scraped."
      - alert: HopblameStalled
        expr: time() - hopblame_last_round_timestamp_seconds > 3 * hopblame_interval_seconds + 300
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The agent {{ $labels.instance }} finishes no rounds."
      - alert: HopblameUnhealthy
        expr: hopblame_check_ok == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.check }} check of {{ $labels.instance }} fails. /healthz says why."
      - alert: HopblameRestarting
        expr: changes(process_start_time_seconds{job="hopblame"}[30m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.instance }} keeps restarting."
      - alert: HopblameAlertsDropped
        expr: increase(hopblame_alerts_dropped_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The agent {{ $labels.instance }} gave up alerts for {{ $labels.receiver }}."

  # These have the labels of the agent's own alerts, so using both still gives one alert.
  - name: hopblame-network
    rules:
      - alert: NetworkFault
        expr: max by (element) (hopblame_incident_loss_ratio{mode="down", silenced="false"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.element }} is down."
      - alert: NetworkFault
        expr: max by (element) (hopblame_incident_loss_ratio{mode="lossy", silenced="false"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.element }} loses {{ $value | humanizePercentage }} of its packets."
      - alert: NetworkFault
        expr: max by (element) (hopblame_incident_loss_ratio{mode=~"blocked|loop", silenced="false"})
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.element }} does not pass on the packets for some destinations."
      - alert: NetworkFault
        expr: max by (element) (hopblame_incident_loss_ratio{mode=~"slow|mtu", silenced="false"})
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.element }} is slow, or drops large packets."
