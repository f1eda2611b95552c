//! The knobs of the fallback policy, under the Squid SDK's names.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    /// `eager` (the default) goes back to a better source once it is healthy.
    pub prefer_primary: PreferPrimary,
    /// How far the active source may trail another, once it has delivered all it has. 10 by
    /// default; `null` for any.
    pub max_lag_blocks: Option<u64>,
    /// A source that trails by `maxLagBlocks` is still kept while that is less than this much
    /// time, or twice that under a rate limit. 5000 by default.
    pub max_lag_ms: u32,
    /// How long a backfill waits for a failing source before it takes the next. 20000 by default.
    pub backfill_patience_ms: u32,
    /// How long a batch may be outstanding while another source is ahead. 180000 by default;
    /// `null` for ever.
    pub max_staleness_ms: Option<u32>,
    /// How long a failed source is benched. 30000 by default.
    pub cooldown_ms: u32,
    /// With every source down, exit after this long. Never by default.
    pub all_down_timeout_ms: Option<u32>,
    /// The pause between tries while every source is down. 1000 by default.
    pub all_down_poll_ms: u32,
    /// Failed head polls in a row that make a source unhealthy. 2 by default.
    pub liveness_fail_threshold: u32,
    /// Passed head polls in a row that, with a passed probe, make it healthy. 3 by default.
    pub liveness_recover_threshold: u32,
    /// How often lag and staleness are judged. 1000 by default.
    pub freshness_tick_ms: u32,
    /// The age at which a source's head is polled again. 5000 by default.
    pub head_ttl_ms: u32,
    /// The least time allowed for a head poll: a source that usually takes longer gets more. 500
    /// by default; `null` for any.
    pub head_poll_timeout_ms: Option<u32>,
    /// A probe runs the real query this many blocks past the stored position. 16 by default.
    pub capability_lookahead: u64,
    /// A probe stays at least this many blocks below the source's head. 16 by default.
    pub capability_tip_margin: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum PreferPrimary {
    Eager,
    OnFailureOnly,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            prefer_primary: PreferPrimary::Eager,
            max_lag_blocks: Some(10),
            max_lag_ms: 5000,
            backfill_patience_ms: 20_000,
            max_staleness_ms: Some(180_000),
            cooldown_ms: 30_000,
            all_down_timeout_ms: None,
            all_down_poll_ms: 1000,
            liveness_fail_threshold: 2,
            liveness_recover_threshold: 3,
            freshness_tick_ms: 1000,
            head_ttl_ms: 5000,
            head_poll_timeout_ms: Some(500),
            capability_lookahead: 16,
            capability_tip_margin: 16,
        }
    }
}

impl Policy {
    /// The first knob that is zero where zero would spin or could never be met.
    pub fn zero_knob(&self) -> Option<&'static str> {
        let knobs = [
            ("allDownPollMs", Some(self.all_down_poll_ms)),
            ("livenessFailThreshold", Some(self.liveness_fail_threshold)),
            ("livenessRecoverThreshold", Some(self.liveness_recover_threshold)),
            ("freshnessTickMs", Some(self.freshness_tick_ms)),
            ("headTtlMs", Some(self.head_ttl_ms)),
            ("headPollTimeoutMs", self.head_poll_timeout_ms),
            ("maxStalenessMs", self.max_staleness_ms),
        ];
        knobs.into_iter().find(|(_, value)| *value == Some(0)).map(|(name, _)| name)
    }
}
