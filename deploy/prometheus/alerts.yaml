# Every target needs `job="squid"`, and every indexer a `chain` label. A chain's replicas are judged together.
groups:
  - name: squid
    rules:
      - alert: SquidOnStandby
        # A first source is called `primary` or `portal`, or has its default name, which ends in -0.
        expr: max by (chain) (sqd_fallback_active{source!~"primary|portal|.*-0"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.chain }} has run on a standby source for 30 minutes"
          description: Indexing goes on, and spends the standby's quota. `squid probe` shows what is wrong with the primary.

      - alert: SquidSourceUnhealthy
        # Over a window and without the cause, because a sick source is `unknown` for a moment after each cooldown.
        expr: max by (chain, source) (max_over_time(sqd_fallback_source_health{state="unhealthy"}[2m])) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Source {{ $labels.source }} of {{ $labels.chain }} keeps failing"
          description: The `check`, `reason` and `code` labels of sqd_fallback_source_health give the cause.

      - alert: SquidSwitchesThrashing
        # The gauge counts from the process's start, so increase() reads it as it does a counter.
        expr: sum by (chain) (increase(sqd_fallback_switches[15m])) > 6
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.chain }} keeps changing its source"
          description: "Raise `policy.cooldownMs` or `policy.maxLagBlocks`, or set `preferPrimary: onFailureOnly`."

      - alert: SquidChainStalled
        expr: max by (chain) (sqd_fallback_chain_stalled) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No source of {{ $labels.chain }} has a new block"
          description: The chain has halted, or all its sources share an upstream that has.

      - alert: SquidIndexerBehind
        # A backfill that gains on the head is not behind. The ratio is 1 at the finalized head, where only final
        # blocks are stored.
        expr: |
          max by (chain) (sqd_processor_chain_height) - max by (chain) (sqd_processor_last_block) > 100
          and deriv((max by (chain) (sqd_processor_chain_height) - max by (chain) (sqd_processor_last_block))[10m:1m]) >= 0
          and max by (chain) (sqd_processor_sync_ratio) < 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.chain }} is {{ $value }} blocks behind, and is not catching up"
          description: The database, a mapping or the source is slower than the chain.

      - alert: SquidIndexerStopped
        # With the database or every source down the head is not known, so the rule above stays silent.
        expr: |
          max by (chain) (changes(sqd_processor_last_block[15m])) == 0
          unless max by (chain) (sqd_fallback_chain_stalled) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.chain }} has stopped storing blocks"
          description: "`squid status` and `/ready` say why."

      - alert: SquidIndexerDown
        expr: max by (chain) (up{job="squid", chain!=""}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No process of {{ $labels.chain }} answers"
          description: Its log says why it ends.

      - alert: SquidEntitiesFrozen
        expr: max by (chain) (sqd_processor_entities_frozen) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The entities of {{ $labels.chain }} have not followed it for an hour"
          description: "They wait for a rebuild. `squid status` says what that waits for."

      - alert: SquidStreamFailing
        expr: max by (chain, stream) (sqd_stream_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} of {{ $labels.chain }} cannot deliver"
          description: "Nothing is lost, and it is tried for ever. `squid status` says why."

      - alert: SquidStreamBehind
        expr: |
          max by (chain, stream) (sqd_stream_lag_blocks) > 100
          and deriv((max by (chain, stream) (sqd_stream_lag_blocks))[10m:1m]) >= 0
          unless max by (chain, stream) (sqd_stream_failing) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Stream {{ $labels.stream }} of {{ $labels.chain }} is {{ $value }} blocks behind, and is not catching up"
          description: Its receiver is slower than the chain.
