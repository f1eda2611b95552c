//! Turns a query into one SQL statement whose result is the response's JSON. A client's values go
//! in as parameters; of its text, only GraphQL names reach the SQL.

mod aggregate;
mod budget;
mod comparison;
mod connection;
mod filter;
mod json;
mod list;
mod order;
mod output;
mod scope;
mod seek;
mod status;

use std::collections::HashSet;

pub use self::budget::{SESSION, Stop};
use self::json::Json;
use super::{
    Limits, Refusal,
    model::{Model, Value},
    query::{Object, Part, Root},
};
use crate::sink::postgres::ChainSchemas;

type Result<T> = std::result::Result<T, Refusal>;

/// Postgres takes no more.
const MAX_PARAMETERS: usize = 65_535;
/// To plan a statement Postgres takes some 300 times its text, so each unit of `cost` allows this
/// much of it. A `cost` below the default is meant for requests, and allows no less.
const SQL_BYTES: usize = 128;

pub struct Statement {
    pub sql: String,
    pub parameters: Vec<Parameter>,
}

pub enum Parameter {
    One(Option<String>),
    Many(Vec<Option<String>>),
    Count(i64),
    /// The bytes that the answer may take, which are known only when it runs.
    Allowance,
}

impl Statement {
    pub fn plain(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), parameters: vec![] }
    }

    /// About the memory that it takes.
    pub fn bytes(&self) -> usize {
        let of = |text: &Option<String>| size_of_val(text) + text.as_ref().map_or(0, String::len);
        let parameters = self.parameters.iter().map(|parameter| match parameter {
            Parameter::One(text) => of(text),
            Parameter::Many(texts) => texts.iter().map(of).sum(),
            _ => 0,
        });
        self.sql.len() + parameters.sum::<usize>()
    }
}

struct Compiler<'a> {
    model: &'a Model,
    limits: &'a Limits,
    /// Each chain, and whether its state exists yet.
    chains: &'a [(&'a ChainSchemas, bool)],
    parameters: Vec<Parameter>,
    aliases: usize,
    filter_bytes: usize,
    /// The joins of the current list.
    joins: usize,
    /// What all joins so far weigh, as bytes of SQL.
    join_bytes: usize,
    /// How many rows lie around what is being compiled.
    depth: usize,
    /// The stored values that are in the answer already.
    shown: HashSet<String>,
}

pub fn compile<'a>(
    model: &'a Model,
    limits: &'a Limits,
    chains: &'a [(&'a ChainSchemas, bool)],
    query: &Object<'a, Root<'a>>,
) -> Result<Statement> {
    let mut compiler = Compiler {
        model,
        limits,
        chains,
        parameters: vec![Parameter::Allowance],
        aliases: 0,
        filter_bytes: 0,
        joins: 0,
        join_bytes: 0,
        depth: 0,
        shown: HashSet::new(),
    };
    let data = compiler.object(query, Compiler::root)?.into_sql();
    let most = limits.cost.max(Limits::default().cost) as usize * SQL_BYTES;
    let weight = data.len() + compiler.join_bytes;
    if compiler.parameters.len() > MAX_PARAMETERS || weight > most {
        return Err("the request has too many lists, relations and repeated fields for one \
                    statement: split it (api.limits.cost)"
            .into());
    }
    let sql =
        format!("select {} from (select {data} as item offset 0) data", budget::fitting("item"));
    Ok(Statement { sql, parameters: compiler.parameters })
}

impl<'a> Compiler<'a> {
    fn root(&mut self, root: &Root<'a>) -> Result<Json> {
        match root {
            Root::Given(json) => Ok(Json::sql(self.text(Some(json.clone())))),
            Root::Status(status) => self.status(status),
            Root::Custom(custom, args, row) => self.custom(custom, args, row),
            Root::List(list) => self.list(list, None),
            Root::One(list) => self.one(list, None, 1).map(Json::or_null),
            Root::Page(page) => self.page(page),
            Root::Groups(groups) => self.groups(groups),
            Root::At(block, root) => {
                let json = self.root(root)?;
                self.at_block(block, json)
            }
        }
    }

    /// Each part as `computed` makes it.
    fn object<'o, T>(
        &mut self,
        object: &'o Object<'a, T>,
        mut computed: impl FnMut(&mut Self, &'o T) -> Result<Json>,
    ) -> Result<Json> {
        let mut json = Json::text("{");
        for (at, (key, part)) in object.iter().enumerate() {
            let value = match part {
                Part::Name(name) => Json::text(format!("\"{name}\"")),
                Part::Computed(part) => computed(self, part)?,
            };
            json =
                json + Json::text(format!("{}\"{key}\":", if at == 0 { "" } else { "," })) + value;
        }
        Ok(json + Json::text("}"))
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("t{}", self.aliases)
    }

    fn parameter(&mut self, parameter: Parameter) -> String {
        self.parameters.push(parameter);
        format!("${}", self.parameters.len())
    }

    fn text(&mut self, text: Option<String>) -> String {
        format!("{}::text", self.parameter(Parameter::One(text)))
    }

    fn typed(&mut self, value: &Value, text: Option<String>) -> String {
        format!("{}::{}", self.text(text), value.sql_type())
    }

    fn array(&mut self, value: &Value, texts: Vec<Option<String>>) -> String {
        format!("{}::text[]::{}[]", self.parameter(Parameter::Many(texts)), value.sql_type())
    }

    fn count(&mut self, count: i64) -> String {
        self.parameter(Parameter::Count(count))
    }
}
