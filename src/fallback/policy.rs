//! The knobs of the fallback policy, under the Squid SDK's names.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct Policy {
    pub prefer_primary: PreferPrimary,
    pub max_lag_blocks: Option<u64>,
    pub max_staleness_ms: Option<u32>,
    pub cooldown_ms: u32,
    pub all_down_timeout_ms: Option<u32>,
    pub all_down_poll_ms: u32,
    pub liveness_fail_threshold: u32,
    pub liveness_recover_threshold: u32,
    pub freshness_tick_ms: u32,
    pub head_ttl_ms: u32,
    pub head_poll_timeout_ms: Option<u32>,
    pub capability_lookahead: u64,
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
