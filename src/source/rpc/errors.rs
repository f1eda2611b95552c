//! What a provider's error asks of us. Codes and statuses mean little here, so the words decide
//! first.

use std::{sync::LazyLock, time::Duration};

use regex::{Regex, RegexSet};
use serde_json::Value;

use crate::{
    source::{Failure, Outlook, Reason, http::LONGEST_PAUSE},
    support::{json::excerpt, secrets},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Ask for fewer blocks.
    ShrinkRange,
    /// Send fewer calls at once, or fewer addresses.
    ShrinkBatch,
    BackOff,
    Retry,
    Unsupported,
    Pruned,
    Fatal,
    /// A called contract failed, in words of its own choice.
    Reverted,
    Unknown,
}

/// A spent quota looks like a rate limit, but no wait mends it.
const QUOTA: &str = "monthly";

/// The first that matches wins. A rate limit comes early, as it often goes on to offer a key.
const WORDS: &[(&str, Action)] = &[
    ("errupstreamsexhausted|errfailsafe", Action::Retry),
    (QUOTA, Action::Fatal),
    (
        r"rate.?limit|request rate|\brps\b|per (second|minute)|/sec|too many requests",
        Action::BackOff,
    ),
    ("must be authenticated|unauthorized|api key|invalid block range params", Action::Fatal),
    (
        "prun(ed|ing)|failed to get logs for block|data before txnum|missing trie node|historical \
         state",
        Action::Pruned,
    ),
    (
        "batch|addresses|request (is too big|body too large)|^response too large",
        Action::ShrinkBatch,
    ),
    ("over capacity|is busy|request count", Action::BackOff),
    (
        "finalized block|safe block|\"finalized\"|specify an address|^limit exceeded",
        Action::Unsupported,
    ),
    (
        "beyond|invalid block (range|height)|not found\\b.*block|(header|block) not found|unknown \
         block|unfinalized",
        Action::Retry,
    ),
    (
        r"\brange\b|more than \d+ (results|logs)|too many logs|response (size|is too big|too large)",
        Action::ShrinkRange,
    ),
    (
        "query timeout|exceeds (limit|max)|blocks distance|at most .* blocks|smaller than size",
        Action::ShrinkRange,
    ),
    (
        "time(d )?out|unable to complete|no backend|length mismatch|prevented the request",
        Action::Retry,
    ),
    (
        "not (available|supported|whitelisted|allowed)|method not found|does not exist|unsupported",
        Action::Unsupported,
    ),
];

/// How nodes say that the contract failed, and not they.
const REVERTED: [&str; 4] = [
    "revert|vm execution error|evm error|precompile|invalid input length",
    "(invalid|bad) ?(fe)?(opcode|jump|instruction)|out ?of ?gas|gas uint64 overflow",
    "stack ?(underflow|overflow|limit)|max call depth",
    "return data out of bounds|write protection",
];

/// How nodes say, of a call, that they lack its state or are unwell.
const UNABLE: [&str; 4] = [
    r"\b(state|trie|header|blocks?|height|db)\b|archiv|snapshot|database|syncing|synced",
    "time(d )?out|deadline|cancel|unable to complete|upstream|backend|unavailable|connection",
    "internal (server )?error|try again|retry|temporar|overload|out of memory",
    "^$",
];

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

static ANY_WORDS: LazyLock<RegexSet> =
    LazyLock::new(|| RegexSet::new(WORDS.iter().map(|(words, _)| words)).expect("valid patterns"));
static CALLEE_FAILED: LazyLock<Regex> = LazyLock::new(|| pattern(&REVERTED.join("|")));
static NODE_FAILED: LazyLock<Regex> = LazyLock::new(|| pattern(&UNABLE.join("|")));
static PAIR: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\[0x([0-9a-f]+), ?0x([0-9a-f]+)\]|range ([0-9]+)-([0-9]+)"));
static MAX_BLOCKS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?:up to a|limited to(?: a)?|distance:|max(?:imum)?(?: block)? range(?::| =)?|range [0-9]+ exceeds limit of|range limit|allowed is|blocks is|at most|max is|\(maximum|than size) ([0-9][0-9,]*)(k?)",
    )
});
static PAUSE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?:try.again.in|backoff_seconds)[": ]+([0-9.]+) ?(ms)?"#));

#[derive(Clone, Debug)]
pub struct RpcError {
    pub action: Action,
    /// The message and the data, in lower case.
    words: String,
    pub failure: Failure,
    pub retry_after: Option<Duration>,
}

/// How many blocks a provider says it would serve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suggestion {
    /// For any request.
    Ceiling(u64),
    /// From where this request started.
    Here(u64),
}

impl RpcError {
    /// From a reply's `error`, which need not be well formed, and its HTTP status.
    pub fn new(method: &str, status: u16, error: &Value, retry_after: Option<Duration>) -> Self {
        let mut said = error["message"].as_str().or(error.as_str()).unwrap_or_default().to_owned();
        if !error["data"].is_null() {
            said = format!("{said} {}", error["data"]);
        }
        let said = excerpt(&secrets::scrub_foreign(&said));
        let (words, code) = (said.to_lowercase(), error["code"].as_i64());
        let by_words = ANY_WORDS.matches(&words).iter().next().map(|at| WORDS[at].1);
        let action = match (by_words, code, status) {
            _ if method == "eth_call" && CALLEE_FAILED.is_match(&words) => Action::Reverted,
            (_, Some(-39001), _) => Action::Unsupported,
            (_, Some(429), _) | (.., 429 | 529) if !words.contains(QUOTA) => Action::BackOff,
            (Some(action), ..) => action,
            (_, Some(4444), _) => Action::Pruned,
            (_, Some(-32007 | -32012 | -32016), _) => Action::BackOff,
            (_, Some(-32601), _) => Action::Unsupported,
            (.., 300..=399 | 401..=405) => Action::Fatal,
            (.., 413) => Action::ShrinkBatch,
            (.., 408 | 500..) => Action::Retry,
            _ => Action::Unknown,
        };
        let hinted = PAUSE.captures(&words).and_then(|found| {
            let number: f64 = found[1].parse().ok()?;
            Duration::try_from_secs_f64(if found.get(2).is_some() {
                number / 1000.0
            } else {
                number
            })
            .ok()
        });
        let retry_after = retry_after.or(hinted).map(|pause| pause.min(LONGEST_PAUSE));
        let (reason, label, code) = match code {
            Some(code) if status == 200 => (Reason::Rpc, format!("error {code}"), Some(code)),
            _ if status == 200 => (Reason::Rpc, "an error".into(), None),
            _ => (Reason::Http, format!("HTTP {status}"), Some(status.into())),
        };
        let outlook = match (action, retry_after) {
            (Action::Unsupported | Action::Pruned | Action::Fatal, _) => Outlook::Refused,
            (Action::BackOff, pause) => {
                Outlook::Wait { pause: pause.unwrap_or_default(), throttled: true }
            }
            (_, Some(pause)) => Outlook::Wait { pause, throttled: false },
            _ => Outlook::Passing,
        };
        let mut failure = Failure::new(
            reason,
            format!("{method} gave {label}: {said}").trim_end_matches([':', ' ']),
        )
        .with_outlook(outlook);
        failure.code = code;
        Self { action, words, failure, retry_after }
    }

    pub fn says(&self, word: &str) -> bool {
        self.words.contains(word)
    }

    /// Whether a call failed for want of the node's state or health, as far as its words show.
    pub fn blames_the_node(&self) -> bool {
        matches!(self.action, Action::BackOff | Action::Pruned | Action::Fatal)
            || (self.action == Action::Retry && self.failure.reason == Reason::Http)
            || NODE_FAILED.is_match(&self.words)
    }

    pub fn suggestion(&self) -> Option<Suggestion> {
        let pair = || {
            let found = PAIR.captures(&self.words)?;
            let (first, radix) = if found.get(1).is_some() { (1, 16) } else { (3, 10) };
            let [from, to] =
                [first, first + 1].map(|group| u64::from_str_radix(&found[group], radix).ok());
            Some(Suggestion::Here(to?.checked_sub(from?)?.checked_add(1)?))
        };
        let ceiling = MAX_BLOCKS.captures_iter(&self.words).last().and_then(|found| {
            let count: u64 = found[1].replace(',', "").parse().ok()?;
            Some(Suggestion::Ceiling(count.checked_mul(if found[2].is_empty() {
                1
            } else {
                1000
            })?))
        });
        // Other errors have numbers too: "limited to 6000/sec".
        ceiling.or_else(pair).filter(|_| self.action == Action::ShrinkRange)
    }
}

impl From<RpcError> for Failure {
    fn from(error: RpcError) -> Self {
        error.failure
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::{Action::*, Suggestion::*, *};

    fn read(status: u16, code: i64, message: &str) -> RpcError {
        RpcError::new("m", status, &json!({"code": code, "message": message}), None)
    }

    #[test]
    fn each_kind_of_error_leads_to_its_action() {
        for (status, code, message, action, suggestion) in [
            (
                400,
                -32600,
                "Free plans may ask for up to a 10 block range, such as [0x10, 0x19]",
                ShrinkRange,
                Some(Ceiling(10)),
            ),
            (
                200,
                -32005,
                "Got more than 500 results. Try the range [0x10, 0x1f]",
                ShrinkRange,
                Some(Here(16)),
            ),
            (200, -32602, "too many logs, use the range 100-149", ShrinkRange, Some(Here(50))),
            (
                413,
                -32614,
                "this method is limited to a 2,000 range",
                ShrinkRange,
                Some(Ceiling(2000)),
            ),
            (200, -32000, "range too wide, max is 5k", ShrinkRange, Some(Ceiling(5000))),
            (200, -32005, "more than 10000 results", ShrinkRange, None),
            (200, -32005, "a batch may hold 50 calls", ShrinkBatch, None),
            (200, -32005, "Rate limit reached", BackOff, None),
            (200, -32012, "calls are limited to 50/sec", BackOff, None),
            (429, 0, "", BackOff, None),
            (200, -32005, "Rate limit reached: get an API key", BackOff, None),
            (429, -32000, "Slow down, or send a smaller batch", BackOff, None),
            (429, -32005, "Your monthly quota is spent", Fatal, None),
            (200, -32602, "the block range is beyond my head", Retry, None),
            (522, 0, "", Retry, None),
            (200, -32601, "no", Unsupported, None),
            (200, 4444, "gone", Pruned, None),
            (401, 0, "", Fatal, None),
            (200, -32000, "oops", Unknown, None),
        ] {
            let error = read(status, code, message);
            assert_eq!((error.action, error.suggestion()), (action, suggestion), "{message}");
        }
    }

    #[test]
    fn a_contract_cannot_speak_for_the_provider() {
        for reason in ["batch", "rate limit", "unauthorized"] {
            let error = json!({"code": 3, "message": format!("execution reverted: {reason}")});
            assert_eq!(RpcError::new("eth_call", 200, &error, None).action, Reverted);
        }
    }

    #[test]
    fn only_a_lack_of_state_or_health_is_blamed_on_the_node() {
        for (status, message, is_the_nodes) in [
            (200, "no state for that root", true),
            (200, "Internal error", true),
            (200, "still syncing", true),
            (503, "sorry", true),
            (200, "the point is not on the curve", false),
            (200, "this selector is not supported", false),
            (400, "scalar out of range", false),
        ] {
            assert_eq!(read(status, -32000, message).blames_the_node(), is_the_nodes, "{message}");
        }
    }

    #[test]
    fn reads_how_long_to_wait() {
        assert_eq!(
            read(200, 429, "try again in 40ms").retry_after,
            Some(Duration::from_millis(40))
        );
        let error = RpcError::new("m", 429, &json!({"data": {"backoff_seconds": 2.5}}), None);
        assert_eq!(error.retry_after, Some(Duration::from_millis(2500)));
    }

    #[test]
    #[cfg_attr(not(shared), ignore = "needs ../shared")]
    fn agrees_with_the_collected_provider_errors() {
        let path = crate::support::testing::shared("notes/rpc-errors.json").unwrap();
        for entry in serde_json::from_slice::<Vec<Value>>(&std::fs::read(path).unwrap()).unwrap() {
            let error = RpcError::new(
                "m",
                entry["httpStatus"].as_u64().unwrap_or(200) as u16,
                &entry,
                None,
            );
            assert_eq!(
                heck::AsKebabCase(format!("{:?}", error.action)).to_string(),
                entry["action"],
                "{entry}"
            );
            let range = &entry["suggestedRange"];
            let blocks = range["maxBlocks"]
                .as_u64()
                .or_else(|| Some(range["to"].as_u64()? - range["from"].as_u64()? + 1));
            assert_eq!(error.suggestion().map(|(Ceiling(n) | Here(n))| n), blocks, "{entry}");
        }
    }
}
