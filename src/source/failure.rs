//! Why a source failed, in the terms of the health metric.

use std::time::Duration;

use crate::support::secrets;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub reason: Reason,
    /// The HTTP status or JSON-RPC code.
    pub code: Option<i64>,
    pub outlook: Outlook,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reason {
    Http,
    Rpc,
    Timeout,
    Connection,
    Stale,
    Lag,
    Fork,
    Invalid,
}

/// What trying again is likely to bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outlook {
    /// It may work at once.
    Passing,
    /// The source asks for a pause. Only a rate limit is `throttled`: it comes from a source that
    /// works.
    Wait { pause: Duration, throttled: bool },
    /// It took long to fail, or has been tried again already.
    Lasting,
    /// The source will not serve this manifest until someone changes one of them.
    Refused,
    /// The source's chain lacks a block that is stored as final.
    ContradictsFinal,
}

impl Failure {
    pub fn new(reason: Reason, message: impl AsRef<str>) -> Self {
        let outlook = match reason {
            Reason::Http | Reason::Rpc | Reason::Connection | Reason::Invalid => Outlook::Passing,
            Reason::Timeout | Reason::Stale | Reason::Lag | Reason::Fork => Outlook::Lasting,
        };
        Self { reason, code: None, outlook, message: secrets::scrub_foreign(message.as_ref()) }
    }

    pub fn invalid(message: impl AsRef<str>) -> Self {
        Self::new(Reason::Invalid, message)
    }

    pub fn lacks_block(number: u64) -> Self {
        Self::new(Reason::Stale, format!("it does not have block {number}"))
    }

    pub fn timeout(after: Duration) -> Self {
        Self::new(Reason::Timeout, format!("no answer within {after:?}"))
    }

    pub fn with_code(self, code: impl Into<i64>) -> Self {
        Self { code: Some(code.into()), ..self }
    }

    pub fn with_outlook(self, outlook: Outlook) -> Self {
        Self { outlook, ..self }
    }

    pub fn throttled() -> Self {
        Self::new(Reason::Http, "it is rate limited")
            .with_outlook(Outlook::Wait { pause: Duration::ZERO, throttled: true })
    }

    pub fn is_throttling(&self) -> bool {
        matches!(self.outlook, Outlook::Wait { throttled: true, .. })
    }

    /// With what else the operator should know.
    pub fn advised(self, advice: &str) -> Self {
        Self { message: format!("{}. {advice}", self.message), ..self }
    }

    /// What the operator can do about it.
    pub fn remedy(&self) -> &'static str {
        match (self.reason, self.code) {
            (Reason::Http | Reason::Rpc, Some(401..=403)) => {
                "check the key in the source's `url` or `headers`, and its plan"
            }
            (Reason::Http, Some(404)) => "check the source's `url`",
            _ if self.is_throttling() => "lower `rateLimit`, or raise the plan",
            _ if self.outlook == Outlook::Refused => {
                "change the source or what the manifest asks of it"
            }
            (Reason::Connection | Reason::Timeout, _) => {
                "check the source's `url`, and that it is up"
            }
            (Reason::Stale | Reason::Lag, _) => {
                "let the source catch up, or use one that has these blocks"
            }
            (Reason::Fork, _) => "check that the source is on the right chain",
            _ => "try again later, or use another source",
        }
    }
}

impl Reason {
    pub fn label(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Rpc => "rpc",
            Self::Timeout => "timeout",
            Self::Connection => "connection",
            Self::Stale => "stale",
            Self::Lag => "lag",
            Self::Fork => "fork",
            Self::Invalid => "invalid",
        }
    }
}
