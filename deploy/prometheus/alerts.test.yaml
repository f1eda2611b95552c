# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a long stay on the standby fires, and a short one does not
    interval: 1m
    input_series:
      - {series: 'sqd_fallback_active{chain="long", source="primary"}', values: 0x40}
      - {series: 'sqd_fallback_active{chain="long", source="standby"}', values: 1x40}
      - {series: 'sqd_fallback_active{chain="short", source="portal-0"}', values: 0x20 1x20}
      - {series: 'sqd_fallback_active{chain="short", source="rpc-1"}', values: 1x20 0x20}
      - {series: 'sqd_fallback_active{chain="never", source="rpc-0"}', values: 1x40}
    promql_expr_test:
      - {expr: &firing 'count by (alertname, chain) (ALERTS{alertstate="firing"})', eval_time: 29m, exp_samples: []}
      - expr: *firing
        eval_time: 40m
        exp_samples: [{labels: '{alertname="SquidOnStandby", chain="long"}', value: 1}]

  - name: a sick source fires through its cooldowns and a change of cause, and one failure does not
    interval: 1m
    input_series:
      - series: sqd_fallback_source_health{chain="eth", source="primary", state="unhealthy", reason="http", code="503"}
        values: 1 1 1 stale 1 1 stale
      - series: sqd_fallback_source_health{chain="eth", source="primary", state="unhealthy", reason="timeout"}
        values: _x6 1x10
      - series: sqd_fallback_source_health{chain="eth", source="standby", state="unhealthy"}
        values: 0 0 1 0x13
      - series: sqd_fallback_source_health{chain="eth", source="standby", state="healthy"}
        values: 1 1 0 1x13
    alert_rule_test:
      - alertname: SquidSourceUnhealthy
        eval_time: 12m
        exp_alerts:
          - exp_labels: {chain: eth, source: primary, severity: warning}
            exp_annotations:
              summary: Source primary of eth keeps failing
              description: The `check`, `reason` and `code` labels of sqd_fallback_source_health give the cause.

  - name: steady switching fires, and an outage or a restart does not
    interval: 1m
    input_series:
      - {series: 'sqd_fallback_switches{chain="thrashing"}', values: 0+1x15}
      - {series: 'sqd_fallback_switches{chain="outage"}', values: 0x4 1x4 2x5}
      - {series: 'sqd_fallback_switches{chain="restarted"}', values: 40x7 0x7}
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: [{labels: '{alertname="SquidSwitchesThrashing", chain="thrashing"}', value: 1}]

  - name: a stalled chain fires once, and not as a stopped indexer too
    interval: 1m
    input_series:
      - {series: 'sqd_fallback_chain_stalled{chain="eth", instance="writer"}', values: 0 0 0 1x27}
      - {series: 'sqd_fallback_chain_stalled{chain="eth", instance="replica"}', values: 0x30}
      - {series: 'sqd_processor_last_block{chain="eth", instance="writer"}', values: 500x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SquidChainStalled", chain="eth"}', value: 1}]

  - name: losing ground fires, and a backfill, an idle replica or waiting for finality does not
    interval: 1m
    input_series:
      - {series: 'sqd_processor_chain_height{chain="slow"}', values: 1000+30x30}
      - {series: 'sqd_processor_last_block{chain="slow"}', values: 1000+10x30}
      - {series: 'sqd_processor_sync_ratio{chain="slow"}', values: 0.9x30}
      - {series: 'sqd_processor_chain_height{chain="backfill", instance="writer"}', values: 900000+5x30}
      - {series: 'sqd_processor_last_block{chain="backfill", instance="writer"}', values: 0+1000x30}
      - {series: 'sqd_processor_sync_ratio{chain="backfill", instance="writer"}', values: 0.1x30}
      - {series: 'sqd_processor_chain_height{chain="backfill", instance="replica"}', values: -1x30}
      - {series: 'sqd_processor_last_block{chain="backfill", instance="replica"}', values: -1x30}
      - {series: 'sqd_processor_chain_height{chain="finalized"}', values: 1600+30x30}
      - {series: 'sqd_processor_last_block{chain="finalized"}', values: 1000+30x30}
      - {series: 'sqd_processor_sync_ratio{chain="finalized"}', values: 1x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SquidIndexerBehind", chain="slow"}', value: 1}]

  - name: a position that stands still fires
    interval: 1m
    input_series:
      - {series: 'sqd_processor_last_block{chain="eth"}', values: 0+5x5 25x25}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m, exp_samples: []}
      - expr: *firing
        eval_time: 30m
        exp_samples: [{labels: '{alertname="SquidIndexerStopped", chain="eth"}', value: 1}]

  - name: losing every replica fires, and losing one does not
    interval: 1m
    input_series:
      - {series: 'up{job="squid", chain="all", instance="a"}', values: 0x10}
      - {series: 'up{job="squid", chain="all", instance="b"}', values: 0x10}
      - {series: 'up{job="squid", chain="one", instance="c"}', values: 0x10}
      - {series: 'up{job="squid", chain="one", instance="d"}', values: 1x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples: [{labels: '{alertname="SquidIndexerDown", chain="all"}', value: 1}]

  - name: entities that stay frozen fire, and a short rebuild does not
    interval: 1m
    input_series:
      - {series: 'sqd_processor_entities_frozen{chain="stuck"}', values: 1x70}
      - {series: 'sqd_processor_entities_frozen{chain="rebuilt"}', values: 1x40 0x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 70m
        exp_samples: [{labels: '{alertname="SquidEntitiesFrozen", chain="stuck"}', value: 1}]

  - name: a stream that fails or falls behind fires once, and one that catches up does not
    interval: 1m
    input_series:
      - {series: 'sqd_stream_failing{chain="eth", stream="dead", error="refused"}', values: 1x30}
      - {series: 'sqd_stream_lag_blocks{chain="eth", stream="dead"}', values: 200+5x30}
      - {series: 'sqd_stream_lag_blocks{chain="eth", stream="slow"}', values: 200+5x30}
      - {series: 'sqd_stream_lag_blocks{chain="eth", stream="gaining"}', values: 9000-50x30}
    promql_expr_test:
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="SquidStreamFailing", chain="eth"}', value: 1}
          - {labels: '{alertname="SquidStreamBehind", chain="eth"}', value: 1}
