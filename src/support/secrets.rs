//! Keys that must not reach a log, an error or the database, even when a library or a node quotes
//! them.

use std::{
    borrow::Cow,
    sync::{LazyLock, PoisonError, RwLock},
};

use regex::Regex;
use url::{Host, Url};

const HIDDEN: &str = "***";
/// Shorter parts of a URL, such as `v2`, would hide ordinary words.
const SHORTEST_KEY: usize = 6;
const LONGEST_WORD: usize = 12;

/// Longest first, so that a key is not cut up by one that it contains.
static SECRETS: RwLock<Vec<String>> = RwLock::new(vec![]);
static ANY_URL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?i)\b(https?|wss?)://[^\s"'<>`]+"#).expect("a valid pattern"));

pub fn hide(secret: &str) {
    let mut secrets = SECRETS.write().unwrap_or_else(PoisonError::into_inner);
    if secret.len() >= SHORTEST_KEY && !secrets.iter().any(|known| known == secret) {
        secrets.push(secret.into());
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    }
}

/// Providers put keys in the user info, the query, the path and even the host.
pub fn hide_url(url: &Url) {
    let segments = url
        .path_segments()
        .into_iter()
        .flatten()
        .take_while(|&segment| segment != "datasets")
        .filter(|segment| !is_words(segment));
    let query = url
        .query()
        .into_iter()
        .flat_map(|query| query.split('&'))
        .filter_map(|pair| pair.rsplit('=').next());
    segments.chain(query).chain(url.password()).chain([url.username()]).for_each(hide);
    url.query_pairs().for_each(|(_, value)| hide(&value));
    if let Some(Host::Domain(host)) = url.host().filter(|host| *host != Host::Domain("localhost")) {
        // A name with no dot is a neighbour on a private network, and may be an ordinary word.
        host.contains('.').then(|| hide(host));
    }
}

/// Such as `polygon` or `base-mainnet`, which name a network and often the chain too.
fn is_words(segment: &str) -> bool {
    let is_word = |word: &str| {
        word.len() <= LONGEST_WORD && word.bytes().all(|letter| letter.is_ascii_lowercase())
    };
    segment.split(['-', '_']).count() <= 3 && segment.split(['-', '_']).all(is_word)
}

pub fn scrub(text: &str) -> Cow<'_, str> {
    let secrets = SECRETS.read().unwrap_or_else(PoisonError::into_inner);
    secrets.iter().fold(text.into(), |text: Cow<'_, str>, secret| match text.contains(secret) {
        true => text.replace(secret, HIDDEN).into(),
        false => text,
    })
}

/// For a server's own words, which may quote the URL of its upstream.
pub fn scrub_foreign(text: &str) -> String {
    scrub(&ANY_URL.replace_all(text, "<url>")).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_at_the_end_of_an_excerpt_is_hidden_whole() {
        hide("STRADDLING-KEY-0123456789");
        assert!(
            !crate::support::json::excerpt(&format!("{:290}STRADDLING-KEY-0123456789", ""))
                .contains("STRAD")
        );
    }

    #[test]
    fn hides_every_part_that_can_be_a_key() {
        hide_url(
            &"https://me:pass-w0rd@my-node.example.org/v2/polygon/PATHKEY1?apikey=QUERY%2BKEY"
                .parse()
                .unwrap(),
        );
        hide_url(&"https://portal.example.org/datasets/ethereum-mainnet".parse().unwrap());
        let said = "pass-w0rd my-node.example.org v2 polygon PATHKEY1 QUERY+KEY ethereum-mainnet (via https://up.example/OTHER";
        assert_eq!(scrub_foreign(said), "*** *** v2 polygon *** *** ethereum-mainnet (via <url>");
    }
}
