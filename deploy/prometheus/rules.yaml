# For a scrape job named crankwatch, with a target for each worker.
groups:
  - name: crankwatch
    rules:
      - alert: CrankwatchDown
        expr: up{job="crankwatch"} == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "A worker does not answer. Its messages are queueing at the broker." }
      - alert: CrankwatchNotReady
        expr: crankwatch_ready == 0
        for: 2m
        labels: { severity: critical }
        annotations: { summary: "A worker can't reach the broker or write its results. /readyz says which." }
      - alert: CrankwatchBehind
        expr: crankwatch_behind_seconds > 120
        labels: { severity: warning }
        annotations: { summary: "Messages come faster than a worker analyses them. Add workers." }
      - alert: CrankwatchSlowCommits
        expr: rate(crankwatch_commit_seconds_sum[10m]) / rate(crankwatch_commit_seconds_count[10m]) > 1
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Commits take over a second. Check the disk." }
      - alert: CrankwatchRejecting
        expr: rate(crankwatch_rejects_total[10m]) > 0.01 * rate(crankwatch_messages_total[10m])
        for: 10m
        labels: { severity: warning }
        annotations: { summary: "Over 1% of messages are refused. The dashboard's Data page says why." }
      - alert: CrankwatchHearsNothing
        expr: sum(increase(crankwatch_messages_total[1h])) == 0
        for: 1h
        labels: { severity: warning }
        annotations: { summary: "No message reaches any worker. Check the gateways and the broker's ACL." }
