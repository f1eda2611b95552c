//! A request's operation as a plain tree: fragments spelt out, variables filled in, and held to the
//! limits.

use std::collections::HashSet;

use async_graphql::{
    Name, Positioned, Value, Variables,
    indexmap::IndexMap,
    parser::types::{
        Directive, ExecutableDocument, OperationDefinition, OperationType, Selection, SelectionSet,
    },
};
use async_graphql_value::Value as Written;

use crate::api::{Limits, Refusal};

/// Each of these multiplies the size of an introspection's answer.
const INTROSPECTED_LISTS: [&str; 4] = ["fields", "inputFields", "interfaces", "possibleTypes"];
const MAX_INTROSPECTED_LISTS: usize = 2;
/// Each is answered for every type. The standard introspection query has about 250.
const MAX_INTROSPECTED_FIELDS: usize = 600;
/// Fragments may use fragments.
const MAX_FRAGMENT_DEPTH: usize = 100;
/// Validation compares an unknown name with every known one.
const LONGEST_NAME: usize = 256;
/// Cost is counted in bytes: this many for a field or a filter, and for a value a few more than its
/// text has.
const FIELD_BYTES: usize = 1024;
const VALUE_BYTES: usize = 16;

pub type Arguments = IndexMap<Name, Value>;

pub struct Operation {
    pub ty: OperationType,
    pub fields: Vec<Selected>,
}

pub struct Selected {
    /// Its alias, or else its name.
    pub key: Name,
    pub name: Name,
    pub args: Arguments,
    /// The types of the fragments that it stands in.
    pub conditions: Vec<Name>,
    pub children: Vec<Selected>,
}

#[derive(Clone, Copy, Default)]
struct Depth {
    fields: u32,
    /// Inside `__schema` or `__type`, the lists passed so far.
    introspected: Option<usize>,
}

struct Expansion<'a> {
    document: &'a ExecutableDocument,
    operation: &'a OperationDefinition,
    variables: &'a Variables,
    limits: &'a Limits,
    tally: &'a mut Tally,
    /// The fragments being spelt out, one for each level. An inline one has no name.
    inside: Vec<Option<Name>>,
}

/// Over all of a document's operations.
#[derive(Default)]
struct Tally {
    bytes: usize,
    introspected: usize,
    fragments: HashSet<Name>,
}

/// Comes before validation, whose time can grow with the size of this tree. It sees every operation
/// for that reason.
pub fn expand(
    document: &ExecutableDocument,
    name: Option<&str>,
    variables: &Variables,
    limits: &Limits,
) -> Result<Operation, Refusal> {
    let (mut chosen, mut tally) = (None, Tally::default());
    for (operation, is_chosen) in operations(document, name) {
        let mut expansion =
            Expansion { document, operation, variables, limits, tally: &mut tally, inside: vec![] };
        let mut fields = vec![];
        operation
            .variable_definitions
            .iter()
            .try_for_each(|variable| expansion.spend_on(&variable.node.name.node))?;
        expansion.selections(&operation.selection_set.node, &[], Depth::default(), &mut fields)?;
        chosen = is_chosen.then_some(Operation { ty: operation.ty, fields }).or(chosen);
    }
    // Nothing has bounded these, and validation would follow them.
    if let Some(unused) = document.fragments.keys().find(|name| !tally.fragments.contains(*name)) {
        return Err(format!("the fragment {unused} is never used: remove it"));
    }
    chosen.ok_or_else(|| {
        name.map_or("the request has several operations: give an operationName".into(), |name| {
            format!("there is no operation named {name}")
        })
    })
}

/// Each operation, and whether it is the one to run.
fn operations<'a>(
    document: &'a ExecutableDocument,
    name: Option<&'a str>,
) -> impl Iterator<Item = (&'a OperationDefinition, bool)> {
    let is_alone = document.operations.iter().len() == 1;
    let is_chosen =
        move |own: Option<&Name>| name.map_or(is_alone, |name| own.is_some_and(|own| own == name));
    document.operations.iter().map(move |(own, operation)| (&operation.node, is_chosen(own)))
}

/// Gives every variable a value, because async-graphql does not check an argument that has one
/// without.
pub fn fill_variables(
    document: &ExecutableDocument,
    name: Option<&str>,
    variables: &mut Variables,
) -> Result<(), Refusal> {
    let chosen = operations(document, name).filter(|(_, is_chosen)| *is_chosen);
    for Positioned { node: variable, .. } in
        chosen.flat_map(|(operation, _)| &operation.variable_definitions)
    {
        let default =
            || variable.default_value.as_ref().map_or(Value::Null, |default| default.node.clone());
        let (name, ty) = (&variable.name.node, &variable.var_type.node);
        if *variables.entry(name.clone()).or_insert_with(default) == Value::Null && !ty.nullable {
            return Err(format!("the variable ${name} is a {ty}, so it needs a value"));
        }
    }
    Ok(())
}

fn check_length(name: &str) -> Result<(), Refusal> {
    match name.len() {
        0..=LONGEST_NAME => Ok(()),
        _ => Err(format!("a name is longer than the limit of {LONGEST_NAME} characters")),
    }
}

impl Expansion<'_> {
    fn spend(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.tally.bytes += bytes;
        match self.limits.cost {
            limit if self.tally.bytes / FIELD_BYTES > limit as usize => Err(format!(
                "the request has more than the limit of {limit} fields, filters and kB of values \
                 (api.limits.cost)"
            )),
            _ => Ok(()),
        }
    }

    fn spend_on(&mut self, name: &str) -> Result<(), Refusal> {
        check_length(name).and_then(|()| self.spend(FIELD_BYTES))
    }

    fn selections(
        &mut self,
        set: &SelectionSet,
        conditions: &[Name],
        depth: Depth,
        found: &mut Vec<Selected>,
    ) -> Result<(), Refusal> {
        if depth.fields >= self.limits.depth && !set.items.is_empty()
            || self.inside.len() > MAX_FRAGMENT_DEPTH
        {
            return Err(format!(
                "the request is nested deeper than the limit of {} (api.limits.depth)",
                self.limits.depth
            ));
        }
        for Positioned { node: selection, .. } in &set.items {
            self.spend(FIELD_BYTES)?;
            let mut skipped = vec![];
            let found =
                if self.is_included(selection.directives())? { &mut *found } else { &mut skipped };
            let (name, condition, inner) = match selection {
                Selection::Field(field) => {
                    found.push(self.field(&field.node, conditions, depth)?);
                    continue;
                }
                Selection::InlineFragment(inline) => {
                    (None, inline.node.type_condition.as_ref(), &inline.node.selection_set)
                }
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    let fragment = &self
                        .document
                        .fragments
                        .get(name)
                        .ok_or_else(|| format!("there is no fragment named {name}"))?
                        .node;
                    if self.inside.iter().flatten().any(|outer| outer == name) {
                        return Err(format!("the fragment {name} uses itself"));
                    }
                    self.tally.fragments.insert(name.clone());
                    (Some(name.clone()), Some(&fragment.type_condition), &fragment.selection_set)
                }
            };
            let conditions: Vec<_> = conditions
                .iter()
                .chain(condition.map(|condition| &condition.node.on.node))
                .cloned()
                .collect();
            self.inside.push(name);
            self.selections(&inner.node, &conditions, depth, found)?;
            self.inside.pop();
        }
        Ok(())
    }

    fn field(
        &mut self,
        field: &async_graphql::parser::types::Field,
        conditions: &[Name],
        depth: Depth,
    ) -> Result<Selected, Refusal> {
        let name = &field.name.node;
        let lists =
            depth.introspected.or(matches!(name.as_str(), "__schema" | "__type").then_some(0));
        let introspected =
            lists.map(|lists| lists + usize::from(INTROSPECTED_LISTS.contains(&name.as_str())));
        if introspected > Some(MAX_INTROSPECTED_LISTS) {
            return Err(format!(
                "the introspection nests more than {MAX_INTROSPECTED_LISTS} lists of fields or \
                 types"
            ));
        }
        self.tally.introspected += usize::from(introspected.is_some());
        if self.tally.introspected > MAX_INTROSPECTED_FIELDS {
            return Err(format!(
                "the introspection has more than the limit of {MAX_INTROSPECTED_FIELDS} fields"
            ));
        }
        [name, &field.response_key().node].into_iter().try_for_each(|name| check_length(name))?;
        let mut selected = Selected {
            key: field.response_key().node.clone(),
            name: name.clone(),
            args: Arguments::new(),
            conditions: conditions.into(),
            children: vec![],
        };
        for (name, value) in &field.arguments {
            self.spend_on(&name.node)?;
            selected.args.extend(self.value(&value.node)?.map(|value| (name.node.clone(), value)));
        }
        self.selections(
            &field.selection_set.node,
            &[],
            Depth { fields: depth.fields + 1, introspected },
            &mut selected.children,
        )?;
        Ok(selected)
    }

    fn is_included(&mut self, directives: &[Positioned<Directive>]) -> Result<bool, Refusal> {
        let mut included = true;
        for Positioned { node: directive, .. } in directives {
            self.spend(FIELD_BYTES * directive.arguments.len().max(1))?;
            if let Some(condition) = directive.get_argument("if") {
                included &= (self.value(&condition.node)? == Some(Value::Boolean(true)))
                    == (directive.name.node != "skip");
            }
        }
        Ok(included)
    }

    /// `None` for a variable that was not given, which is as if nothing were written.
    fn value(&mut self, written: &Written) -> Result<Option<Value>, Refusal> {
        Ok(match written {
            Written::Variable(name) => {
                self.spend_on(name)?;
                let definition = self
                    .operation
                    .variable_definitions
                    .iter()
                    .find(|definition| definition.node.name.node == *name);
                let given = self.variables.get(name).or_else(|| {
                    definition?.node.default_value.as_ref().map(|default| &default.node)
                });
                given.map(|given| self.charge(given).map(|()| given.clone())).transpose()?
            }
            Written::List(items) => {
                self.spend(VALUE_BYTES)?;
                let items =
                    items.iter().map(|item| self.value(item).map(Option::unwrap_or_default));
                Some(Value::List(items.collect::<Result<_, _>>()?))
            }
            Written::Object(entries) => {
                self.spend(VALUE_BYTES)?;
                let mut object = Arguments::new();
                for (name, value) in entries {
                    self.spend(FIELD_BYTES + name.len())?;
                    object.extend(self.value(value)?.map(|value| (name.clone(), value)));
                }
                Some(Value::Object(object))
            }
            plain => plain
                .clone()
                .into_const()
                .map(|value| self.charge(&value).map(|()| value))
                .transpose()?,
        })
    }

    /// A value costs each time that it is used.
    fn charge(&mut self, value: &Value) -> Result<(), Refusal> {
        self.spend(VALUE_BYTES)?;
        match value {
            Value::Object(entries) => entries.iter().try_for_each(|(name, value)| {
                self.spend(FIELD_BYTES + name.len()).and_then(|()| self.charge(value))
            }),
            Value::List(items) => items.iter().try_for_each(|item| self.charge(item)),
            Value::String(text) => self.spend(text.len()),
            Value::Enum(name) => self.spend(name.len()),
            _ => Ok(()),
        }
    }
}
