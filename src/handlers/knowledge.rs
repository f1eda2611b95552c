//! What is known of the entities and of the outside, and what handlers have asked for in vain.

use std::{collections::BTreeSet, sync::Arc};

use alloy_primitives::{B256, keccak256, map::HashMap};

/// What an entry costs beside its text.
const ENTRY_BYTES: usize = 100;
/// What is set aside for an answer of unknown size. A page may be four times as large.
const PAGE_BYTES: usize = 256 << 10;
const READ_BYTES: usize = 1500;
const ROW_BYTES: usize = 700;

/// What a call returned, or a page as JSON. `None` is a revert.
pub type Answers = HashMap<Question, Option<Arc<str>>>;

#[derive(Default)]
pub struct Knowledge {
    /// By the entities' tables.
    pub entities: HashMap<String, Cached>,
    pub answers: Answers,
    /// The pages that the store has.
    pub saved: BTreeSet<Question>,
    pub bytes: usize,
    /// The block whose event is being handled.
    pub block: u64,
    pub pass: Pass,
}

#[derive(Default)]
pub struct Cached {
    /// By id, as JSON with a key for each column.
    pub rows: HashMap<Arc<str>, Option<Arc<str>>>,
    /// Whether there is no other row.
    pub is_whole: bool,
    /// The ids of the stored rows that each lookup finds.
    pub found: HashMap<Lookup, Vec<String>>,
}

/// What one run over a slice has brought.
#[derive(Default)]
pub struct Pass {
    /// The first event that it has not run.
    pub end: usize,
    /// Each with its entity's table.
    pub missing_rows: BTreeSet<(String, Lookup)>,
    pub missing_answers: BTreeSet<Question>,
    /// With the first block that asked.
    pub used: HashMap<Question, u64>,
    /// By the entities' tables.
    pub changes: HashMap<String, Vec<Change>>,
    /// What its guesses may come to in memory.
    pub open_bytes: usize,
    pub log: Vec<String>,
}

/// The rows that have a value in a column.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Lookup {
    pub column: String,
    /// As JSON.
    pub value: String,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Question {
    Read { block: u64, to: String, data: String },
    Page(String),
}

/// As a store keeps it.
pub struct Answer {
    pub question: B256,
    pub block: u64,
    pub text: Option<Arc<str>>,
}

pub struct Change {
    pub id: Arc<str>,
    /// Whether the store is known to have no such row.
    pub is_new: bool,
    /// As JSON, or `None` to delete it.
    pub row: Option<Arc<str>>,
}

impl Question {
    pub fn digest(&self) -> B256 {
        keccak256(match self {
            Self::Read { block, to, data } => format!("read {block} {to} {data}"),
            Self::Page(url) => format!("fetch {url}"),
        })
    }
}

impl Pass {
    /// How often a handler was given a guess.
    pub fn guesses(&self) -> usize {
        self.missing_rows.len() + self.missing_answers.len()
    }
}

impl Knowledge {
    pub fn with_empty(tables: Vec<String>) -> Self {
        let whole = |table| (table, Cached { is_whole: true, ..Cached::default() });
        Self { entities: tables.into_iter().map(whole).collect(), ..Self::default() }
    }
    /// `None` where it is not known.
    pub fn row(&mut self, table: &str, id: &str) -> Option<Option<Arc<str>>> {
        let cached = self.entities.get(table);
        let row = cached
            .and_then(|cached| cached.rows.get(id).cloned().or(cached.is_whole.then_some(None)));
        if row.is_none() {
            let lookup = Lookup { column: "id".into(), value: serde_json::json!(id).to_string() };
            self.pass.missing_rows.insert((table.into(), lookup));
            self.pass.open_bytes += ROW_BYTES;
        }
        row
    }

    pub fn find(&mut self, table: &str, lookup: Lookup) -> Vec<String> {
        let found = self.entities.get(table).and_then(|cached| cached.found.get(&lookup)).cloned();
        self.pass.missing_rows.extend(found.is_none().then(|| (table.into(), lookup)));
        found.unwrap_or_default()
    }

    /// `None` for a revert, and where it is not known.
    pub fn answer(&mut self, question: Question) -> Option<Arc<str>> {
        let Some(answer) = self.answers.get(&question).cloned() else {
            let bytes = if matches!(question, Question::Page(_)) { PAGE_BYTES } else { READ_BYTES };
            self.pass.open_bytes += bytes * usize::from(self.pass.missing_answers.insert(question));
            return None;
        };
        self.pass.used.entry(question).or_insert(self.block);
        answer
    }

    pub fn learn_row(&mut self, table: &str, id: Arc<str>, row: Option<Arc<str>>) {
        let size = |row: &Option<Arc<str>>| ENTRY_BYTES + row.as_deref().map_or(0, str::len);
        self.bytes += size(&row);
        let old = self.entities.entry(table.into()).or_default().rows.insert(id, row);
        self.bytes -= old.as_ref().map_or(0, size);
    }

    pub fn learn_answer(&mut self, question: Question, answer: Option<Arc<str>>) {
        if let Question::Page(url) = &question {
            self.bytes += ENTRY_BYTES + url.len() + answer.as_deref().map_or(0, str::len);
        }
        self.answers.insert(question, answer);
    }

    /// Keeps a change unless the stored row is known to be the same.
    pub fn change(&mut self, table: String, id: &str, row: Option<&str>) {
        let cached = self.entities.get(&table);
        let found = cached.and_then(|cached| cached.rows.get_key_value(id));
        let is_whole = cached.is_some_and(|cached| cached.is_whole);
        let stored = found.map(|(_, row)| row.as_deref()).or(is_whole.then_some(None));
        if stored != Some(row) {
            let id = found.map_or_else(|| id.into(), |(id, _)| id.clone());
            let change = Change { id, is_new: stored == Some(None), row: row.map(Into::into) };
            self.pass.changes.entry(table).or_default().push(change);
        }
    }
}
