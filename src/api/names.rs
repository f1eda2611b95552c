//! GraphQL names, inflected as the Squid SDK's are.

use heck::{ToLowerCamelCase, ToUpperCamelCase};

const UNCOUNTABLE: [&str; 10] = [
    "equipment",
    "information",
    "rice",
    "money",
    "fish",
    "sheep",
    "police",
    "mice",
    "lice",
    "oxen",
];
/// Like the endings below, for whole words only.
const IRREGULAR: [(&str, usize, &str); 5] = [
    ("axis", 2, "es"),
    ("testis", 2, "es"),
    ("mouse", 4, "ice"),
    ("louse", 4, "ice"),
    ("ox", 0, "en"),
];
/// A word's ending, how many of its letters go, and what comes instead. The first that fits counts.
const ENDINGS: [(&str, usize, &str); 33] = [
    ("person", 5, "eople"),
    ("people", 0, ""),
    ("children", 0, ""),
    ("child", 0, "ren"),
    ("man", 2, "en"),
    ("men", 0, ""),
    ("quiz", 0, "zes"),
    ("matrix", 2, "ices"),
    ("vertex", 2, "ices"),
    ("index", 2, "ices"),
    ("x", 0, "es"),
    ("ch", 0, "es"),
    ("ss", 0, "es"),
    ("sh", 0, "es"),
    ("ffe", 0, "s"),
    ("fe", 2, "ves"),
    ("lf", 1, "ves"),
    ("rf", 1, "ves"),
    ("sis", 2, "es"),
    ("ta", 0, ""),
    ("ia", 0, ""),
    ("tum", 2, "a"),
    ("ium", 2, "a"),
    ("bus", 0, "es"),
    ("alias", 0, "es"),
    ("status", 0, "es"),
    ("tomato", 0, "es"),
    ("buffalo", 0, "es"),
    ("virus", 2, "i"),
    ("viri", 0, ""),
    ("octopus", 2, "i"),
    ("octopi", 0, ""),
    ("s", 0, ""),
];

pub fn plural(word: &str) -> String {
    let lower = word.to_ascii_lowercase();
    let (cut, added) = match lower.strip_suffix('y') {
        _ if UNCOUNTABLE.contains(&lower.as_str()) => (0, ""),
        Some(stem) if stem.ends_with("qu") || stem.ends_with(|c| !"aeiouy".contains(c)) => {
            (1, "ies")
        }
        _ => IRREGULAR
            .iter()
            .find(|(word, ..)| lower == *word)
            .or_else(|| ENDINGS.iter().find(|(ending, ..)| lower.ends_with(ending)))
            .map_or((0, "s"), |&(_, cut, added)| (cut, added)),
    };
    format!("{}{added}", &word[..word.len() - cut])
}

/// `transfers` is the type `Transfer`.
pub fn type_of_table(table: &str) -> String {
    let name = valid(&table.to_upper_camel_case());
    let stems = [
        ("ies", "y"),
        ("sses", "ss"),
        ("xes", "x"),
        ("ches", "ch"),
        ("shes", "sh"),
        ("tuses", "tus"),
        ("ss", "ss"),
        ("us", "us"),
        ("s", ""),
    ];
    let singular = stems
        .iter()
        .find_map(|(ending, rest)| Some(format!("{}{rest}", name.strip_suffix(ending)?)));
    singular.filter(|singular| !singular.is_empty()).unwrap_or(name)
}

/// How a type's root fields start. A letter after a digit starts a word.
pub fn query_of_type(name: &str) -> String {
    let mut previous = ' ';
    let capitalised = |c: char| {
        if std::mem::replace(&mut previous, c).is_ascii_digit() {
            c.to_ascii_uppercase()
        } else {
            c
        }
    };
    valid(&name.to_lower_camel_case().chars().map(capitalised).collect::<String>())
}

pub fn field_of_column(column: &str) -> String {
    valid(&column.to_lower_camel_case())
}

pub fn is_valid(name: &str) -> bool {
    valid(name) == name && !name.starts_with("__")
}

pub fn valid(name: &str) -> String {
    let name: String = name.chars().filter(|&c| c.is_ascii_alphanumeric() || c == '_').collect();
    if name.starts_with(|c: char| !c.is_ascii_digit()) { name } else { format!("_{name}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_fields_are_named_as_the_sdk_names_them() {
        let lists = [
            "ERC20Transfer",
            "NFTOwner",
            "Activity",
            "PoolDayData",
            "Address",
            "Day",
            "SalesPerson",
            "Stats",
        ];
        let expected = [
            "erc20Transfers",
            "nftOwners",
            "activities",
            "poolDayData",
            "addresses",
            "days",
            "salesPeople",
            "stats",
        ];
        assert_eq!(lists.map(|name| plural(&query_of_type(name))), expected);
        assert_eq!(
            ["Axis", "Mouse", "Virus", "Box", "Safe"].map(plural),
            ["Axes", "Mice", "Viri", "Boxes", "Saves"]
        );
    }

    #[test]
    fn tables_are_singular_types() {
        let types =
            ["transfers", "state_diffs", "addresses", "usdc_approval", "entries", "1inch swaps"]
                .map(type_of_table);
        assert_eq!(
            types,
            ["Transfer", "StateDiff", "Address", "UsdcApproval", "Entry", "_1inchSwap"]
        );
    }
}
