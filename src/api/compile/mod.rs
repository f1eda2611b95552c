//! Turns an operation into one SQL statement whose result is the response's JSON. A client's values
//! go in as parameters; of its text, only GraphQL names reach the SQL.

mod aggregate;
mod connection;
mod filter;
mod json;
mod list;
mod order;
mod output;
mod scope;
mod seek;
mod status;

use async_graphql::{Name, Value as Given, indexmap::IndexMap};

use self::json::Json;
pub use self::{order::DIRECTIONS, status::STATUS_FIELDS};
use super::{
    Limits, Refusal,
    custom::Custom,
    document::{Arguments, Selected},
    model::{Model, Value},
};
use crate::sink::postgres::ChainSchemas;

type Result<T> = std::result::Result<T, Refusal>;

/// The statement raises these as the text of a failed cast, there being no other way in plain SQL.
pub const TOO_MANY_ROWS: &str = "squid: too many rows ";
pub const TOO_MANY_BYTES: &str = "squid: too many bytes ";

/// Postgres takes no more.
const MAX_PARAMETERS: usize = 65_535;
/// Unions and interfaces repeat a selection for each of their members.
const MAX_FIELDS: usize = 100_000;
const TOO_LARGE: &str = "the request is too large for one statement: split it";

pub struct Statement {
    pub sql: String,
    pub parameters: Vec<Parameter>,
}

pub enum Parameter {
    One(Option<String>),
    Many(Vec<Option<String>>),
    Count(i64),
}

pub struct Context<'a> {
    pub model: &'a Model,
    pub customs: &'a [Custom],
    pub limits: &'a Limits,
    /// Each chain, and whether its state exists yet.
    pub chains: &'a [(ChainSchemas, bool)],
    /// The answers to the operation's introspection fields, by their keys.
    pub introspection: &'a Given,
}

struct Compiler<'a> {
    context: &'a Context<'a>,
    model: &'a Model,
    parameters: Vec<Parameter>,
    aliases: usize,
    fields: usize,
}

/// The selections of one key, joined.
struct Wanted<'s> {
    key: &'s Name,
    name: &'s str,
    args: &'s Arguments,
    children: Vec<&'s Selected>,
}

impl Wanted<'_> {
    fn arg(&self, name: &str) -> Option<&Given> {
        self.args.get(name).filter(|given| **given != Given::Null)
    }
}

/// `root` is the type of queries or of subscriptions.
pub fn compile(context: &Context<'_>, root: &str, fields: &[Selected]) -> Result<Statement> {
    let mut compiler =
        Compiler { context, model: context.model, parameters: vec![], aliases: 0, fields: 0 };
    let data =
        compiler.object(root, &fields.iter().collect::<Vec<_>>(), Compiler::root)?.into_sql();
    let limit = u64::from(context.limits.response_mb) << 20;
    let checked = format!(
        "case when octet_length(json) > {limit} then ('{TOO_MANY_BYTES}' || \
         octet_length(json))::int::text else json end"
    );
    if compiler.parameters.len() > MAX_PARAMETERS {
        return Err(TOO_LARGE.into());
    }
    Ok(Statement {
        sql: format!("select {checked} from (select {data} as json offset 0) data"),
        parameters: compiler.parameters,
    })
}

/// A value where a list is expected is a list of one.
fn items(given: &Given) -> &[Given] {
    match given {
        Given::List(items) => items,
        Given::Null => &[],
        one => std::slice::from_ref(one),
    }
}

/// An enum's value, which a variable gives as a string.
fn word(given: &Given) -> &str {
    match given {
        Given::Enum(name) => name,
        Given::String(text) => text,
        _ => "",
    }
}

fn unknown(name: &str) -> Refusal {
    format!("`{}` is not known here", crate::support::json::excerpt(name))
}

impl<'a> Compiler<'a> {
    fn root(&mut self, wanted: &Wanted<'_>) -> Result<Json> {
        if let Given::Object(answers) = self.context.introspection
            && wanted.name.starts_with("__")
        {
            let answer = serde_json::to_string(&answers.get(wanted.key))
                .map_err(|error| error.to_string())?;
            return Ok(Json::sql(self.text(Some(answer))));
        }
        if wanted.name == "squidStatus" {
            return self.status(wanted);
        }
        if let Some(custom) =
            self.context.customs.iter().find(|custom| custom.query.name == wanted.name)
        {
            return self.custom(custom, wanted);
        }
        for (ty, roots) in self.model.types.values().filter_map(|ty| Some((ty, ty.roots.as_ref()?)))
        {
            match wanted.name {
                name if name == roots.list => return self.list(ty, wanted, None),
                name if name == roots.by_id => return self.by_id(ty, wanted),
                name if name == roots.connection => return self.connection(ty, roots, wanted),
                name if name == roots.aggregate => return self.aggregate(ty, wanted),
                _ => {}
            }
        }
        Err(unknown(wanted.name))
    }

    /// A JSON object of the fields that apply to a type, each as `field` makes it.
    fn object<'s>(
        &mut self,
        ty: &str,
        selections: &[&'s Selected],
        mut field: impl FnMut(&mut Self, &Wanted<'s>) -> Result<Json>,
    ) -> Result<Json> {
        let mut joined: IndexMap<&Name, Wanted<'s>> = IndexMap::new();
        for selected in selections.iter().filter(|selected| {
            selected.conditions.iter().all(|condition| self.model.is_a(ty, condition))
        }) {
            let first = || Wanted {
                key: &selected.key,
                name: &selected.name,
                args: &selected.args,
                children: vec![],
            };
            let wanted = joined.entry(&selected.key).or_insert_with(first);
            if selected.name != wanted.name || selected.args != *wanted.args {
                return Err(format!(
                    "`{}` stands for two fields, or two sets of arguments: use an alias",
                    wanted.key
                ));
            }
            wanted.children.extend(&selected.children);
        }
        self.fields += joined.len();
        if self.fields > MAX_FIELDS {
            return Err(TOO_LARGE.into());
        }
        let mut json = Json::text("{");
        for (at, wanted) in joined.values().enumerate() {
            let value = if wanted.name == "__typename" {
                Json::text(format!("\"{ty}\""))
            } else {
                field(self, wanted)?
            };
            json = json
                + Json::text(format!("{}\"{}\":", if at == 0 { "" } else { "," }, wanted.key))
                + value;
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

    fn given(&mut self, value: &Value, given: &Given) -> Result<String> {
        let text = (*given != Given::Null).then(|| value.parse(given)).transpose()?;
        Ok(self.typed(value, text))
    }

    fn count(&mut self, count: i64) -> String {
        self.parameter(Parameter::Count(count))
    }
}
