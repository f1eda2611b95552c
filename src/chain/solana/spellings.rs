//! The Rust names that an old IDL's name may stand for. Its camelCase has lost the underscores
//! before digits, and hides those between words of one letter.

use heck::ToSnakeCase;
use itertools::Itertools;

/// Each doubles the number of spellings.
const MAX_DOUBTS: usize = 4;

/// The usual spelling comes first.
pub fn of(name: &str) -> Vec<String> {
    let by_capitals: String = name
        .char_indices()
        .flat_map(|(at, c)| (at > 0 && c.is_uppercase()).then_some('_').into_iter().chain([c]))
        .collect();
    [name, &by_capitals]
        .into_iter()
        .flat_map(|name| with_digits_apart(name.to_snake_case()))
        .unique()
        .collect()
}

/// The name, and each way to put underscores before its digits.
fn with_digits_apart(name: String) -> Vec<String> {
    let pairs = name.bytes().tuple_windows().enumerate();
    let (inside, starts): (Vec<_>, Vec<_>) = pairs
        .filter(|(_, (before, digit))| digit.is_ascii_digit() && *before != b'_')
        .partition(|(_, (before, _))| before.is_ascii_digit());
    let doubts = starts.into_iter().chain(inside).map(|(at, _)| at + 1).take(MAX_DOUBTS);
    let spell = |cuts: Vec<usize>| {
        let mut spelt = name.clone();
        cuts.into_iter().rev().for_each(|cut| spelt.insert(cut, '_'));
        spelt
    };
    doubts.sorted().powerset().map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_doubtful_name_has_several() {
        assert_eq!(of("closePosition"), ["close_position"]);
        assert_eq!(of("swapV2"), ["swap_v2", "swap_v_2"]);
        assert_eq!(of("swapAB"), ["swap_ab", "swap_a_b"]);
        assert!(of("mint2022Step1").contains(&"mint_2022_step_1".to_owned()));
        assert!(of(&"a1".repeat(100)).len() <= 2 << MAX_DOUBTS);
    }
}
