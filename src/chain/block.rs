//! A block as every source delivers it: one text, and for each item a row of spans into that text.

use std::collections::HashSet;

use super::{
    Dialect, Fields, HEADER, ItemKind, Place, Query, Wire,
    flaws::{Flaw, first_that_matters},
    wire::parse_int,
};
use crate::{
    model::BlockRef,
    support::{
        json,
        json::{Object, excerpt},
    },
};

#[derive(Clone, Copy, Debug)]
struct Span {
    start: u32,
    end: u32,
}

/// A span that no text has.
const NULL: Span = Span { start: u32::MAX, end: 0 };

#[derive(Clone, Debug)]
pub struct Block {
    pub id: BlockRef,
    /// Absent where the source did not read the header, or the chain has no parent hashes.
    pub parent: Option<BlockRef>,
    cells: BlockBuilder,
}

impl Block {
    pub fn header(&self) -> Item<'_> {
        self.item(HEADER, 0)
    }

    pub fn items(&self, kind: usize) -> impl ExactSizeIterator<Item = Item<'_>> + Clone {
        self.cells.items(kind)
    }

    pub fn item(&self, kind: usize, at: usize) -> Item<'_> {
        let width = self.cells.dialect.kinds[kind].fields.len();
        Item { text: &self.cells.text, cells: &self.cells.lists[kind][at * width..][..width] }
    }

    /// The first item of a kind that belongs to the same transaction as `item`, of kind `of`.
    pub fn in_transaction_of(&self, kind: usize, of: usize, item: Item<'_>) -> Option<Item<'_>> {
        self.all_in_transaction_of(kind, of, item).next()
    }

    pub fn all_in_transaction_of(
        &self,
        kind: usize,
        of: usize,
        item: Item<'_>,
    ) -> impl Iterator<Item = Item<'_>> + use<'_> {
        let kinds = &self.cells.dialect.kinds;
        let wanted = kinds[of].transaction.and_then(|field| item.int(field));
        let transaction = move |item: Item<'_>| item.int(kinds[kind].transaction?);
        let (mut low, mut high) = (0, self.items(kind).len());
        while low < high {
            let middle = low.midpoint(high);
            if transaction(self.item(kind, middle)) < wanted {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        (low..self.items(kind).len())
            .map(move |at| self.item(kind, at))
            .take_while(move |&found| transaction(found) == wanted)
    }

    /// About how many bytes of memory it holds.
    pub fn weight(&self) -> usize {
        let spans: usize = self.cells.lists.iter().map(Vec::capacity).sum();
        size_of::<Self>() + self.cells.text.capacity() + spans * size_of::<Span>()
    }

    /// Lets more kinds of item be added.
    pub fn reopen(self) -> BlockBuilder {
        self.cells
    }

    /// Adds the items that another query found in the same block.
    pub fn merge(&mut self, other: &Self) {
        let shift = self.cells.text.len() as u32;
        self.cells.text.push_str(&other.cells.text);
        let moved = |span: &Span| match span.start {
            u32::MAX => NULL,
            start => Span { start: start + shift, end: span.end + shift },
        };
        for kind in HEADER + 1..self.cells.lists.len() {
            self.cells.lists[kind].extend(other.cells.lists[kind].iter().map(moved));
            let declared = &self.cells.dialect.kinds[kind];
            let mut items: Vec<_> = self.items(kind).collect();
            items.sort_by_cached_key(|item| item.order(declared));
            items.dedup_by_key(|item| item.order(declared));
            self.cells.lists[kind] = items.iter().flat_map(|item| item.cells).copied().collect();
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Item<'a> {
    text: &'a str,
    cells: &'a [Span],
}

impl<'a> Item<'a> {
    #[inline]
    pub fn get(self, field: usize) -> Option<&'a str> {
        let span = self.cells[field];
        self.text.get(span.start as usize..span.end as usize)
    }

    #[inline]
    pub fn int(self, field: usize) -> Option<i64> {
        self.get(field).and_then(parse_int)
    }

    /// Sorts items as a Portal does, and is equal only for the same item.
    fn order(self, kind: &ItemKind) -> (Vec<i64>, Vec<Option<&'a str>>) {
        let (mut numbers, mut texts) = (vec![], vec![]);
        for &field in &kind.key {
            match kind.fields[field].wire {
                Wire::Int | Wire::Index => numbers.extend(self.int(field)),
                Wire::List => {
                    numbers.extend(
                        self.get(field)
                            .unwrap_or_default()
                            .split(['[', ',', ']'])
                            .filter_map(parse_int),
                    );
                }
                _ => texts.push(self.get(field)),
            }
        }
        (numbers, texts)
    }
}

/// Collects a block's items, and refuses any that could not be stored.
#[derive(Clone, Debug)]
pub struct BlockBuilder {
    dialect: &'static Dialect,
    text: String,
    lists: Vec<Vec<Span>>,
    /// Present where an odd value waits for [`Self::finish_for`] to judge it.
    flaws: Option<Vec<Flaw>>,
}

impl BlockBuilder {
    /// `capacity` is a guess at the bytes of all values.
    pub fn new(dialect: &'static Dialect, capacity: usize) -> Self {
        Self {
            dialect,
            text: String::with_capacity(capacity),
            lists: vec![vec![]; dialect.kinds.len()],
            flaws: None,
        }
    }

    /// For a block that may have more items than its query selects.
    pub fn tolerant(dialect: &'static Dialect, capacity: usize) -> Self {
        Self { flaws: Some(vec![]), ..Self::new(dialect, capacity) }
    }

    /// Starts an item whose fields are all null.
    pub fn add(&mut self, kind: usize) -> ItemWriter<'_> {
        let (declared, list) = (&self.dialect.kinds[kind], &mut self.lists[kind]);
        let start = list.len();
        list.resize(start + declared.fields.len(), NULL);
        ItemWriter {
            kind: declared,
            text: &mut self.text,
            cells: &mut list[start..],
            place: (kind, start),
            flaws: self.flaws.as_mut(),
        }
    }

    /// `wanted` holds, for each kind of item, the fields that the query asked for.
    pub fn finish(self, wanted: &[Fields]) -> Result<Block, String> {
        self.judge(wanted, |flaws, _| flaws.first())
    }

    /// Lets oddities pass in the items that the query does not select.
    pub fn finish_for(self, query: &Query) -> Result<Block, String> {
        self.judge(&query.fields, |flaws, block| first_that_matters(flaws, query, block))
    }

    fn judge(
        self,
        wanted: &[Fields],
        fatal: impl for<'a> FnOnce(&'a [Flaw], &Block) -> Option<&'a Flaw>,
    ) -> Result<Block, String> {
        let mut flaws = self.flaws.clone().unwrap_or_default();
        if let Some(flaw) = flaws.iter().find(|flaw| flaw.kind == HEADER) {
            return Err(flaw.why.clone());
        }
        let declared = self.dialect.header();
        let header = self.items(HEADER).next().ok_or("a block has no header")?;
        let text = |name| header.get(declared.find(name)?).map(str::to_owned);
        let number = |name| u64::try_from(header.int(declared.find(name)?)?).ok();
        let id = number("number").zip(text("hash")).ok_or("a block has no number or no hash")?;
        let id = BlockRef { number: id.0, hash: id.1 };
        let parent = number("parentNumber").or(id.number.checked_sub(1)).zip(text("parentHash"));
        for (kind, &wanted) in wanted.iter().enumerate() {
            self.note_missing(kind, wanted, &mut flaws);
        }
        let parent = parent.map(|(number, hash)| BlockRef { number, hash });
        let block = Block { id, parent, cells: self };
        let checked = match fatal(&flaws, &block) {
            Some(flaw) => Err(flaw.why.clone()),
            None => (0..wanted.len()).try_for_each(|kind| block.cells.check_order(kind)),
        };
        checked.map_err(|why| format!("block {}: {why}", block.id.number))?;
        Ok(block)
    }

    fn items(&self, kind: usize) -> impl ExactSizeIterator<Item = Item<'_>> + Clone {
        let width = self.dialect.kinds[kind].fields.len();
        self.lists[kind].chunks_exact(width).map(|cells| Item { text: &self.text, cells })
    }

    fn note_missing(&self, kind: usize, wanted: Fields, flaws: &mut Vec<Flaw>) {
        let declared = &self.dialect.kinds[kind];
        for field in wanted.iter().filter(|&field| declared.fields[field].required) {
            for (at, _) in self.items(kind).enumerate().filter(|(_, it)| it.get(field).is_none()) {
                let why = format!("a {} has no {}", declared.selector, declared.fields[field].name);
                flaws.push(Flaw { kind, at, field, why });
            }
        }
    }

    fn check_order(&self, kind: usize) -> Result<(), String> {
        let (declared, items) = (&self.dialect.kinds[kind], self.items(kind));
        if items.len() == 0 {
            return Ok(());
        }
        let distinct = match declared.key[..] {
            [] => items.len() == 1,
            [index] if matches!(declared.fields[index].wire, Wire::Int | Wire::Index) => {
                items.map(|item| item.int(index)).is_sorted_by(|a, b| a < b)
            }
            _ => {
                let mut seen = HashSet::with_capacity_and_hasher(
                    items.len(),
                    alloy_primitives::map::DefaultHashBuilder::default(),
                );
                let key = |item: Item<'_>| {
                    std::array::from_fn::<_, 3, _>(|at| {
                        declared.key.get(at).map(|&field| item.cells[field])
                    })
                };
                let text = |span: Option<Span>| {
                    span.and_then(|span| self.text.get(span.start as usize..span.end as usize))
                };
                items.clone().all(|item| seen.insert(key(item).map(text)))
            }
        };
        if distinct {
            Ok(())
        } else {
            Err(format!("its {} are repeated or out of order", declared.list))
        }
    }
}

pub struct ItemWriter<'a> {
    kind: &'static ItemKind,
    text: &'a mut String,
    cells: &'a mut [Span],
    /// Its kind, and where its cells start.
    place: (usize, usize),
    flaws: Option<&'a mut Vec<Flaw>>,
}

impl ItemWriter<'_> {
    /// Sets a field from its text: a string's content, a number, or the JSON of a JSON field.
    #[inline]
    pub fn set(&mut self, field: usize, value: &str) -> Result<(), String> {
        let (start, declared) = (self.text.len(), &self.kind.fields[field]);
        match (declared.wire.append(value, self.text), u32::try_from(self.text.len())) {
            (true, Ok(end)) => self.cells[field] = Span { start: start as u32, end },
            _ => {
                return self.refuse(
                    field,
                    format!(
                        "the {} of a {} cannot be `{}`",
                        declared.name,
                        self.kind.selector,
                        excerpt(value)
                    ),
                );
            }
        }
        Ok(())
    }

    /// Fails, or in a tolerant block leaves the field null until the block is judged.
    #[cold]
    pub fn refuse(&mut self, field: usize, why: String) -> Result<(), String> {
        let (Some(flaws), (kind, start)) = (&mut self.flaws, self.place) else { return Err(why) };
        flaws.push(Flaw { kind, at: start / self.cells.len(), field, why });
        Ok(())
    }

    #[inline]
    pub fn set_json(&mut self, field: usize, json: &str) -> Result<(), String> {
        match self.kind.fields[field].wire {
            Wire::Json | Wire::List => self.set(field, json),
            Wire::Text => self.set(field, &json::text_of(json)),
            Wire::QuotedText => self.set(field, &json::text_of(&json::text_of(json))),
            _ => self.set(field, json::unquote(json)),
        }
    }

    /// Sets the `wanted` fields from an object that is shaped as a Portal's item.
    pub fn fill(&mut self, object: &Object<'_>, wanted: Fields) -> Result<(), String> {
        let mut elements: Option<Vec<&str>> = None;
        let mut opened: (&str, Object<'_>) = Default::default();
        for field in wanted.iter() {
            let declared = &self.kind.fields[field];
            let json = match declared.place {
                Place::Member => object.raw(declared.member),
                Place::Element(at) => match &elements {
                    Some(elements) => elements.get(at).copied(),
                    None if object.members().all(|(name, _)| name != declared.member) => {
                        self.refuse(field, format!("`{}` is missing", declared.member))?;
                        None
                    }
                    None => elements.insert(object.get(declared.member)?).get(at).copied(),
                },
                Place::Variant { variant, .. } if object.plain("type") != Some(variant) => None,
                Place::Variant { group: None, .. } => object.raw(declared.member),
                Place::Variant { group: Some(group), .. } => {
                    if opened.0 != group {
                        opened = (group, object.get(group)?);
                    }
                    opened.1.raw(declared.member)
                }
            };
            if let Some(json) = json {
                self.set_json(field, json)?;
            }
        }
        Ok(())
    }
}
