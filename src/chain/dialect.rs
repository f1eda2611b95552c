//! How a kind of chain declares its items, fields, filters and relations. Manifest checks, Portal
//! queries, parsing and tables all follow from one such declaration.

use super::{Item, Wire};
use crate::model::table::snake_case;

/// The place of the block header among a dialect's kinds of item.
pub const HEADER: usize = 0;

#[derive(Debug)]
pub struct Dialect {
    /// The manifest's `kind` and the Portal's `type`.
    pub name: &'static str,
    pub table_prefix: &'static str,
    /// Whether a block number may have no block.
    pub skips_numbers: bool,
    pub kinds: Vec<ItemKind>,
}

impl Dialect {
    pub fn header(&self) -> &ItemKind {
        &self.kinds[HEADER]
    }

    pub fn list(&self, name: &str) -> Option<usize> {
        self.kinds.iter().position(|kind| kind.list == name).filter(|&kind| kind != HEADER)
    }

    /// The kinds of item that a block holds, with their places.
    pub fn lists(&self) -> impl Iterator<Item = (usize, &ItemKind)> {
        self.kinds.iter().enumerate().filter(|(at, _)| *at != HEADER)
    }

    pub fn table_name(&self, kind: usize) -> String {
        format!("{}{}", self.table_prefix, snake_case(self.kinds[kind].list))
    }

    pub fn has_parent_hashes(&self) -> bool {
        self.header().find("parentHash").is_some()
    }
}

#[derive(Debug, Default)]
pub struct ItemKind {
    /// The name of the list in a query and in a block: `stateDiffs`.
    pub list: &'static str,
    /// The name under `fields`: `stateDiff`.
    pub selector: &'static str,
    pub fields: Vec<Field>,
    /// The fields that tell items of one block apart.
    pub key: Vec<usize>,
    /// The field that holds the index of the item's transaction.
    pub transaction: Option<usize>,
    /// The field that holds the item's path in the call tree.
    pub path: Option<usize>,
    pub unbounded: Fields,
    pub filters: Vec<Filter>,
    /// A request may have only one of these.
    pub exclusive_filters: &'static [&'static str],
    pub relations: Vec<Relation>,
}

impl ItemKind {
    pub fn new(list: &'static str, selector: &'static str) -> Self {
        Self { list, selector, ..Self::default() }
    }

    pub fn find(&self, name: &str) -> Option<usize> {
        self.fields.iter().position(|field| field.name == name)
    }

    /// For names written in this program, not for the user's.
    pub fn field(&self, name: &str) -> usize {
        self.find(name).unwrap_or_else(|| panic!("{} declare no field {name}", self.list))
    }

    /// For names written in this program, not for the user's.
    pub fn filter(&self, name: &str) -> usize {
        let found = self.filters.iter().position(|filter| filter.name == name);
        found.unwrap_or_else(|| panic!("{} declare no filter {name}", self.list))
    }

    /// For names written in this program, separated by spaces.
    pub fn named(&self, names: &str) -> Fields {
        names.split_whitespace().map(|name| self.field(name)).collect()
    }

    /// The fields that place an item in its block.
    pub fn position(&self) -> Fields {
        self.key.iter().copied().chain(self.transaction).chain(self.path).collect()
    }

    /// The field that says which variant an item is, if any of these fields belongs to one.
    pub fn tag_for(&self, fields: Fields) -> Fields {
        let is_variant = |field: usize| matches!(self.fields[field].place, Place::Variant { .. });
        self.find("type").filter(|_| fields.iter().any(is_variant)).into_iter().collect()
    }

    /// Declares fields by their names, separated by spaces. A trailing `?` marks one that may be
    /// null.
    pub fn with(self, wire: Wire, names: &'static str) -> Self {
        self.declare(wire, names, |name| (name.into(), name, Place::Member))
    }

    /// Declares fields that only items of one `type` have. They are selected as `prefix` plus their
    /// name, and come under their own name, inside `group` if there is one.
    pub fn with_variant(
        self,
        (variant, prefix, group): (&'static str, &str, Option<&'static str>),
        wire: Wire,
        names: &'static str,
    ) -> Self {
        self.declare(wire, names, |name| {
            (
                format!("{prefix}{}{}", name[..1].to_uppercase(), &name[1..]),
                name,
                Place::Variant { variant, group },
            )
        })
    }

    /// Declares one field for each of the first `count` elements of a list.
    pub fn with_elements(
        mut self,
        wire: Wire,
        list: &'static str,
        prefix: &str,
        count: usize,
    ) -> Self {
        self.fields.extend((0..count).map(|at| Field {
            name: format!("{prefix}{at}"),
            member: list,
            place: Place::Element(at),
            wire,
            required: false,
        }));
        self
    }

    fn declare(
        mut self,
        wire: Wire,
        names: &'static str,
        locate: impl Fn(&'static str) -> (String, &'static str, Place),
    ) -> Self {
        for declared in names.split_whitespace() {
            let (name, member, place) = locate(declared.trim_end_matches('?'));
            let required = !declared.ends_with('?') && place == Place::Member;
            self.fields.push(Field { name, member, place, wire, required });
        }
        self
    }

    /// Names the fields of hex or code that can be of any length.
    pub fn unbounded(mut self, names: &str) -> Self {
        self.unbounded = self.named(names);
        self
    }

    pub fn keyed_by(mut self, names: &str) -> Self {
        self.key = names.split_whitespace().map(|name| self.field(name)).collect();
        self
    }

    pub fn in_transaction(mut self, field: &str) -> Self {
        self.transaction = Some(self.field(field));
        self
    }

    pub fn in_call_tree(mut self, field: &str) -> Self {
        self.path = Some(self.field(field));
        self
    }

    /// Declares filters that ask for one of several values in the field of the same name.
    pub fn filtered_by(self, format: Format, names: &'static str) -> Self {
        names
            .split_whitespace()
            .fold(self, |kind, name| kind.with_filter(name, name, Test::OneOf(format)))
    }

    pub fn with_filter(mut self, name: &str, fields: &str, test: Test) -> Self {
        let reads = fields.split_whitespace().map(|field| self.field(field)).collect();
        self.filters.push(Filter { name: name.into(), reads, test });
        self
    }

    pub fn related(mut self, name: &'static str, target: usize, link: Link) -> Self {
        self.relations.push(Relation { name, target, link });
        self
    }
}

#[derive(Debug)]
pub struct Field {
    pub name: String,
    /// The key under which the value comes.
    pub member: &'static str,
    pub place: Place,
    pub wire: Wire,
    /// Whether an item without it is bad data.
    pub required: bool,
}

impl Field {
    /// The name that selects it, in a manifest and in a Portal query.
    pub fn selector(&self) -> &str {
        if matches!(self.place, Place::Element(_)) { self.member } else { &self.name }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    Member,
    Element(usize),
    Variant { variant: &'static str, group: Option<&'static str> },
}

#[derive(Debug)]
pub struct Filter {
    pub name: String,
    pub reads: Vec<usize>,
    pub test: Test,
}

#[derive(Clone, Copy, Debug)]
pub enum Test {
    OneOf(Format),
    /// A list of values that `passes` tests an item against. `split` cuts it into the lists that a
    /// Portal takes.
    Custom {
        format: Format,
        passes: fn(&Filter, Item<'_>, &[String]) -> bool,
        split: fn(&[String]) -> Vec<Vec<String>>,
    },
    Is,
    AtLeast,
    AtMost,
    NonZero,
}

/// The values that a filter takes.
#[derive(Clone, Copy, Debug)]
pub enum Format {
    /// This many bytes of hex.
    Hex(usize),
    Choice(&'static [&'static str]),
    Other(fn(&str) -> Result<String, String>),
}

impl Format {
    /// The value as the chain's data spells it, or why it could match nothing.
    pub fn normalize(self, text: &str) -> Result<String, String> {
        let text = text.trim();
        match self {
            Self::Hex(bytes) => {
                let lower = text.to_ascii_lowercase();
                let digits = lower
                    .strip_prefix("0x")
                    .filter(|digits| digits.bytes().all(|b| b.is_ascii_hexdigit()));
                match digits.map(str::len) {
                    Some(count) if count == 2 * bytes => Ok(lower),
                    Some(count) => Err(format!(
                        "`{text}` has {count} hex digits: write 0x and {} of them",
                        2 * bytes
                    )),
                    None => {
                        Err(format!("`{text}` is not hex: write 0x and {} hex digits", 2 * bytes))
                    }
                }
            }
            Self::Choice(options) => options
                .iter()
                .find(|option| option.eq_ignore_ascii_case(text))
                .map(|&option| option.to_owned())
                .ok_or_else(|| {
                    format!("`{text}` matches nothing: use one of {}", options.join(", "))
                }),
            Self::Other(normalize) => normalize(text),
        }
    }
}

#[derive(Debug)]
pub struct Relation {
    pub name: &'static str,
    pub target: usize,
    pub link: Link,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    SameTransaction,
    SameCall,
    Descendants,
    Ancestors,
}

impl Link {
    /// Where an item stands, as far as this link cares: its transaction, and its path without the
    /// brackets.
    pub fn place<'a>(self, kind: &ItemKind, item: Item<'a>) -> Option<(i64, &'a str)> {
        let path = if self == Self::SameTransaction {
            ""
        } else {
            item.get(kind.path?)?.trim_matches(['[', ']'])
        };
        Some((item.int(kind.transaction?)?, path))
    }
}

/// A set of the fields of one kind of item.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Fields(u64);

impl Fields {
    pub fn contains(self, field: usize) -> bool {
        self.0 & (1 << field) != 0
    }

    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = usize> {
        let mut rest = self.0;
        std::iter::from_fn(move || {
            let field = (rest != 0).then(|| rest.trailing_zeros() as usize)?;
            rest &= rest - 1;
            Some(field)
        })
    }
}

impl FromIterator<usize> for Fields {
    fn from_iter<I: IntoIterator<Item = usize>>(fields: I) -> Self {
        Self(fields.into_iter().fold(0, |set, field| set | (1 << field)))
    }
}

impl std::ops::BitOrAssign for Fields {
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}
