rule_files: [rules.yaml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="crankwatch"}', values: "1x30 0x30" }
      - { series: crankwatch_ready, values: "1x30 0x30" }
      - { series: crankwatch_behind_seconds, values: "0x30 60+60x30" }
      - { series: crankwatch_commit_seconds_count, values: "0+30x60" }
      - { series: crankwatch_commit_seconds_sum, values: "0+1x30 90+60x30" }
      - { series: crankwatch_messages_total, values: "0+1000x60" }
      - { series: crankwatch_rejects_total, values: "0+1x30 130+100x30" }
    promql_expr_test:
      - expr: count(ALERTS)
        eval_time: 30m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples: [{ labels: "{}", value: 5 }]
  - interval: 1m
    input_series:
      - { series: crankwatch_messages_total, values: "7x130" }
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing", alertname="CrankwatchHearsNothing"})
        eval_time: 125m
        exp_samples: [{ labels: "{}", value: 1 }]
