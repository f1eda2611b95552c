//! What a request asks for, in the words of no dialect. Its names are known and its values checked.

use super::{
    custom::Custom,
    model::{Field, Type, Value},
};

/// A JSON object, by its keys.
pub type Object<'a, T> = Vec<(&'a str, Part<T>)>;

pub enum Part<T> {
    /// A `__typename`.
    Name(String),
    Computed(T),
}

pub enum Root<'a> {
    /// JSON that needs no database.
    Given(String),
    Status(Status<'a>),
    /// With a value for each argument, by its name.
    Custom(&'a Custom, Vec<(&'a str, Option<String>)>, Selection<'a>),
    List(List<'a>),
    /// The first of the rows, or null.
    One(List<'a>),
    Page(Page<'a>),
    Groups(Groups<'a>),
    /// Fails unless the first chain stands there.
    At(Block, Box<Root<'a>>),
}

pub enum Block {
    Number(i64),
    AtLeast(i64),
    Hash(String),
}

pub enum Status<'a> {
    Text(Option<String>),
    /// Of the chain at this place among those served.
    Fact(usize, Fact),
    Object(Object<'a, Status<'a>>),
    List(Vec<Status<'a>>),
}

#[derive(Clone, Copy)]
pub enum Fact {
    Height,
    Hash,
    ParentHash,
    FinalizedHeight,
    FinalizedHash,
    Head,
    Frozen,
    Trouble,
    HasTrouble,
}

/// The fields wanted of a row, or of typed JSON.
pub struct Selection<'a> {
    pub ty: &'a Type,
    pub fields: Object<'a, Output<'a>>,
}

pub struct Output<'a> {
    pub name: &'a str,
    pub field: &'a Field,
    /// What is wanted of the rows or objects that it leads to. A plain value has no members.
    pub inner: List<'a>,
}

#[derive(Default)]
pub struct List<'a> {
    pub rows: Rows<'a>,
    /// One for each type that the rows can have.
    pub members: Vec<Selection<'a>>,
}

#[derive(Default)]
pub struct Rows<'a> {
    pub filter: Option<Filter<'a>>,
    pub order: Vec<Ordering<&'a [String]>>,
    /// Whether the key settles ties.
    pub is_total: bool,
    pub window: Window,
}

#[derive(Clone, Copy, Default)]
pub struct Window {
    pub offset: i64,
    pub limit: i64,
}

/// Rows are ordered by a path of one or two fields, or with no path by their type's name.
pub struct Ordering<T> {
    pub by: T,
    pub descending: bool,
    pub nulls_first: bool,
}

/// It names fields, so that it fits every type of an interface.
pub enum Filter<'a> {
    All(Vec<Filter<'a>>),
    Any(Vec<Filter<'a>>),
    /// As in SQL, it holds of no null.
    Not(Box<Filter<'a>>),
    /// Also holds of a null.
    Fails(Box<Filter<'a>>),
    IsNull(&'a str),
    /// A field, and the texts of the values that it is tested against.
    Test(&'a str, Test, Vec<Option<String>>),
    /// Of the one row or object that a field leads to. If there is none, all its fields are null.
    Within(&'a str, Box<Filter<'a>>),
    /// A field leads to a row of which the filter holds.
    Exists(&'a str, Option<Box<Filter<'a>>>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Equals,
    In,
    /// With the sign as SQL has it.
    Compares(&'static str),
    Contains(Case),
    StartsWith(Case),
    EndsWith(Case),
    JsonContains,
    HasKey,
    ListEquals,
    HasAll,
    HasAny(Case),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Case {
    Exact,
    Ignored,
}

pub struct Page<'a> {
    pub members: Vec<&'a Type>,
    pub rows: Rows<'a>,
    /// The order's values in the row before the page.
    pub after: Option<Vec<Option<String>>>,
    /// What cursors that hold those values start with. Without it they are row numbers.
    pub cursor_prefix: Option<String>,
    pub parts: Object<'a, PagePart<'a>>,
}

pub enum PagePart<'a> {
    Count,
    /// For each member.
    Edges(Vec<Object<'a, EdgePart<'a>>>),
    Info(Object<'a, PageFact>),
}

pub enum EdgePart<'a> {
    Cursor,
    Node(Selection<'a>),
}

pub enum PageFact {
    HasNext,
    HasPrevious,
    FirstCursor,
    LastCursor,
}

pub struct Groups<'a> {
    pub ty: &'a Type,
    pub rows: Rows<'a>,
    pub keys: Vec<&'a Field>,
    pub order: Vec<Ordering<Measure<'a>>>,
    pub parts: Object<'a, GroupPart<'a>>,
}

pub enum GroupPart<'a> {
    Count,
    /// `None` for a key that is not grouped by.
    Measures(Object<'a, Option<Measure<'a>>>),
}

pub enum Measure<'a> {
    Count,
    Key(&'a Field),
    /// An aggregate function of SQL's, and the type of its result.
    Of(&'static str, &'a Field, Value),
}
