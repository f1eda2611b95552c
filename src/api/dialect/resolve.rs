//! What the dialects share: fragments, the fields of rows, custom queries and `squidStatus`.

use async_graphql::Value as Given;
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Dialect, Result, filter, openreader, thegraph, unknown};
use crate::api::{
    Cursors, Limits,
    custom::Custom,
    model::{Kind, Model, Role, Type, Value},
    query::{
        Fact, Filter, List, Object, Output, Part, Root, Rows, Selection, Status, Test, Window,
    },
    request::{Arguments, Selected},
};

/// Unions and interfaces repeat a selection for each of their members.
const MAX_FIELDS: usize = 20_000;

/// Beside `chain`.
pub const STATUS_FIELDS: [(&str, Fact, &str); 7] = [
    ("height", Fact::Height, "Int"),
    ("hash", Fact::Hash, "String"),
    ("finalizedHeight", Fact::FinalizedHeight, "Int"),
    ("finalizedHash", Fact::FinalizedHash, "String"),
    ("head", Fact::Head, "Int"),
    ("frozen", Fact::Frozen, "Boolean"),
    ("trouble", Fact::Trouble, "String"),
];

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub model: &'a Model,
    pub customs: &'a [Custom],
    pub limits: &'a Limits,
    pub cursors: Cursors,
    pub chains: &'a [String],
    /// The answers to the operation's introspection fields, by their keys.
    pub introspection: &'a Given,
}

pub struct Resolver<'a> {
    pub context: Context<'a>,
    pub model: &'a Model,
    fields: usize,
}

/// The selections of one key, joined.
pub struct Wanted<'a> {
    key: &'a str,
    pub name: &'a str,
    args: &'a Arguments,
    pub children: Vec<&'a Selected>,
}

impl<'a> Wanted<'a> {
    pub fn arg(&self, name: &str) -> Option<&'a Given> {
        self.args.get(name).filter(|given| **given != Given::Null)
    }

    fn count(&self, name: &str) -> Result<Option<i64>> {
        let text = self.arg(name).map(|given| Value::Int.parse(given)).transpose()?;
        match text.and_then(|text| text.parse().ok()) {
            Some(..0) => Err(format!("`{name}` cannot be negative")),
            number => Ok(number),
        }
    }
}

/// `root` is the type of queries or of subscriptions.
pub fn resolve<'a>(
    context: Context<'a>,
    root: &str,
    fields: &'a [Selected],
) -> Result<Object<'a, Root<'a>>> {
    let mut resolver = Resolver { context, model: context.model, fields: 0 };
    resolver.object(root, &fields.iter().collect_vec(), Resolver::root)
}

impl<'a> Resolver<'a> {
    fn root(&mut self, wanted: &Wanted<'a>) -> Result<Root<'a>> {
        if let Given::Object(answers) = self.context.introspection
            && wanted.name.starts_with("__")
        {
            let answer = serde_json::to_string(&answers.get(wanted.key));
            return answer.map(Root::Given).map_err(|error| error.to_string());
        }
        if wanted.name == "squidStatus" {
            return self.status("SquidStatus", 0, wanted).map(Root::Status);
        }
        if let Some(custom) = self.context.customs.iter().find(|it| it.query.name == wanted.name) {
            let args = custom.query.args.iter().map(|(name, scalar)| {
                let text = wanted.arg(name).map(|given| scalar.value.parse(given)).transpose();
                text.map(|text| (name.as_str(), text)).map_err(|why| format!("{name}: {why}"))
            });
            let row = self.selection(&self.model.types[&custom.row], wanted)?;
            return Ok(Root::Custom(custom, args.try_collect()?, row));
        }
        match self.model.dialect {
            Dialect::OpenReader => openreader::root(self, wanted),
            Dialect::TheGraph => thegraph::root(self, wanted),
        }
    }

    /// The fields that apply to a type, each as `field` reads it.
    pub fn object<T>(
        &mut self,
        ty: &str,
        selections: &[&'a Selected],
        mut field: impl FnMut(&mut Self, &Wanted<'a>) -> Result<T>,
    ) -> Result<Object<'a, T>> {
        let (model, mut joined) = (self.model, IndexMap::<&str, Wanted<'a>>::new());
        let applies = |it: &&Selected| it.conditions.iter().all(|on| model.is_a(ty, on));
        for Selected { key, name, args, children, .. } in selections.iter().copied().filter(applies)
        {
            let wanted =
                joined.entry(key).or_insert_with(|| Wanted { key, name, args, children: vec![] });
            if name != wanted.name || args != wanted.args {
                return Err(format!(
                    "`{key}` stands for two fields, or two sets of arguments: use an alias"
                ));
            }
            wanted.children.extend(children);
        }
        self.fields += joined.len();
        if self.fields > MAX_FIELDS {
            return Err(format!(
                "the request has more than the limit of {MAX_FIELDS} fields over all the types of \
                 its interfaces and unions: split it"
            ));
        }
        let part = |(key, wanted): (&'a str, Wanted<'a>)| match wanted.name {
            "__typename" => Ok((key, Part::Name(ty.into()))),
            _ => Ok((key, Part::Computed(field(self, &wanted)?))),
        };
        joined.into_iter().map(part).collect()
    }

    pub fn selection(&mut self, ty: &'a Type, wanted: &Wanted<'a>) -> Result<Selection<'a>> {
        let fields = self.object(&ty.name, &wanted.children, |this, part| this.output(ty, part))?;
        Ok(Selection { ty, fields })
    }

    fn output(&mut self, ty: &'a Type, wanted: &Wanted<'a>) -> Result<Output<'a>> {
        let field = ty.fields.get(wanted.name).ok_or_else(|| unknown(wanted.name))?;
        let mut item = field;
        while let Kind::List(inner) = &item.kind {
            item = inner;
        }
        let types = &self.model.types;
        let inner = match (field.listed(), item.target()) {
            (Some(target), _) => self.list(&types[target], wanted)?,
            (_, Some(target)) => self.members(&types[target], wanted, Rows::default())?,
            _ => List::default(),
        };
        Ok(Output { name: wanted.name, field, inner })
    }

    fn members(&mut self, ty: &'a Type, wanted: &Wanted<'a>, rows: Rows<'a>) -> Result<List<'a>> {
        let model = self.model;
        let types = match &ty.role {
            Role::Union(names) => names.iter().map(|name| &model.types[name]).collect(),
            Role::Json => vec![ty],
            Role::Stored(_) | Role::Interface => model.members(ty),
        };
        let members = types.into_iter().map(|member| self.selection(member, wanted));
        Ok(List { rows, members: members.try_collect()? })
    }

    pub fn list(&mut self, ty: &'a Type, wanted: &Wanted<'a>) -> Result<List<'a>> {
        let rows = match self.model.dialect {
            Dialect::OpenReader => openreader::rows(self, ty, wanted)?,
            Dialect::TheGraph => thegraph::rows(self, ty, wanted)?,
        };
        self.members(ty, wanted, rows)
    }

    pub fn by_id(&mut self, ty: &'a Type, wanted: &Wanted<'a>) -> Result<List<'a>> {
        let (name, field) = ty.id().ok_or_else(|| unknown("id"))?;
        let id = wanted.arg("id").ok_or("`id` is required")?;
        let filter = Some(filter::tested(name, field, Test::Equals, id)?);
        self.members(ty, wanted, Rows { filter, ..Rows::default() })
    }

    pub fn filter(&self, ty: &'a Type, wanted: &Wanted<'a>) -> Result<Option<Filter<'a>>> {
        wanted.arg("where").map_or(Ok(None), |given| filter::read(self.model, ty, given))
    }

    /// From the arguments of these names. It may take one row too many, so that a list is refused
    /// rather than cut short.
    pub fn window(
        &self,
        wanted: &Wanted<'a>,
        offset: &str,
        limit: &str,
        default: Option<i64>,
    ) -> Result<Window> {
        let most = i64::from(self.context.limits.rows);
        let limit = wanted.count(limit)?.or(default).unwrap_or(i64::MAX).min(most + 1);
        Ok(Window { offset: wanted.count(offset)?.unwrap_or(0), limit })
    }

    fn status(&mut self, ty: &str, chain: usize, wanted: &Wanted<'a>) -> Result<Status<'a>> {
        let chains = self.context.chains;
        let object = self.object(ty, &wanted.children, |this, part| match part.name {
            "chain" => Ok(Status::Text(chains.get(chain).cloned())),
            "chains" => {
                let each = (0..chains.len()).map(|at| this.status("SquidChainStatus", at, part));
                each.try_collect().map(Status::List)
            }
            name => {
                let known = STATUS_FIELDS.iter().find(|(known, ..)| *known == name);
                known.map(|&(_, fact, _)| Status::Fact(chain, fact)).ok_or_else(|| unknown(name))
            }
        });
        object.map(Status::Object)
    }
}
