//! A request's operation as a plain tree: fragments spelt out, variables filled in, and held to the limits.

use async_graphql::{
    Name, Positioned, Value, Variables,
    indexmap::IndexMap,
    parser::types::{Directive, ExecutableDocument, OperationDefinition, OperationType, Selection, SelectionSet},
};
use async_graphql_value::Value as Written;

use super::{Limits, Refusal};

/// Each of these multiplies the size of an introspection's answer.
const INTROSPECTED_LISTS: [&str; 4] = ["fields", "inputFields", "interfaces", "possibleTypes"];
const MAX_INTROSPECTED_LISTS: usize = 2;
/// Fragments may use fragments.
const MAX_FRAGMENT_DEPTH: usize = 100;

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
    fragments: usize,
    /// Inside `__schema` or `__type`, the lists passed so far.
    introspected: Option<usize>,
}

struct Expansion<'a> {
    document: &'a ExecutableDocument,
    operation: &'a OperationDefinition,
    variables: &'a Variables,
    limits: &'a Limits,
    cost: u32,
}

/// Comes before validation, whose time can grow with the size of this tree. It sees every operation for that reason.
pub fn expand(
    document: &ExecutableDocument,
    name: Option<&str>,
    variables: &Variables,
    limits: &Limits,
) -> Result<Operation, Refusal> {
    let (mut chosen, mut cost, count) = (None, 0, document.operations.iter().len());
    for (own_name, Positioned { node: operation, .. }) in document.operations.iter() {
        let is_chosen = name.map_or(count == 1, |name| own_name.is_some_and(|own| own == name));
        let (mut expansion, mut fields) = (Expansion { document, operation, variables, limits, cost }, vec![]);
        expansion.selections(&operation.selection_set.node, &[], Depth::default(), &mut fields)?;
        cost = expansion.cost;
        chosen = is_chosen.then_some(Operation { ty: operation.ty, fields }).or(chosen);
    }
    chosen.ok_or_else(|| {
        name.map_or("the request has several operations: give an operationName".into(), |name| {
            format!("there is no operation named {name}")
        })
    })
}

impl Expansion<'_> {
    fn spend(&mut self) -> Result<(), Refusal> {
        self.cost += 1;
        match self.limits.cost {
            limit if self.cost > limit => {
                Err(format!("the request has more than the limit of {limit} fields and filters (api.limits.cost)"))
            }
            _ => Ok(()),
        }
    }

    fn selections(
        &mut self,
        set: &SelectionSet,
        conditions: &[Name],
        depth: Depth,
        found: &mut Vec<Selected>,
    ) -> Result<(), Refusal> {
        if depth.fields >= self.limits.depth && !set.items.is_empty() || depth.fragments > MAX_FRAGMENT_DEPTH {
            return Err(format!(
                "the request is nested deeper than the limit of {} (api.limits.depth)",
                self.limits.depth
            ));
        }
        for Positioned { node: selection, .. } in &set.items {
            self.spend()?;
            let mut skipped = vec![];
            let found = if self.is_included(selection.directives())? { &mut *found } else { &mut skipped };
            let (condition, inner) = match selection {
                Selection::Field(field) => {
                    found.push(self.field(&field.node, conditions, depth)?);
                    continue;
                }
                Selection::InlineFragment(inline) => (inline.node.type_condition.as_ref(), &inline.node.selection_set),
                Selection::FragmentSpread(spread) => {
                    let name = &spread.node.fragment_name.node;
                    let fragment = &self
                        .document
                        .fragments
                        .get(name)
                        .ok_or_else(|| format!("there is no fragment named {name}"))?
                        .node;
                    (Some(&fragment.type_condition), &fragment.selection_set)
                }
            };
            let conditions: Vec<_> =
                conditions.iter().chain(condition.map(|condition| &condition.node.on.node)).cloned().collect();
            self.selections(&inner.node, &conditions, Depth { fragments: depth.fragments + 1, ..depth }, found)?;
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
        let lists = depth.introspected.or(matches!(name.as_str(), "__schema" | "__type").then_some(0));
        let introspected = lists.map(|lists| lists + usize::from(INTROSPECTED_LISTS.contains(&name.as_str())));
        if introspected > Some(MAX_INTROSPECTED_LISTS) {
            return Err(format!("the introspection nests more than {MAX_INTROSPECTED_LISTS} lists of fields or types"));
        }
        let mut selected = Selected {
            key: field.response_key().node.clone(),
            name: name.clone(),
            args: Arguments::new(),
            conditions: conditions.into(),
            children: vec![],
        };
        for (name, value) in &field.arguments {
            selected.args.extend(self.value(&value.node)?.map(|value| (name.node.clone(), value)));
        }
        self.selections(
            &field.selection_set.node,
            &[],
            Depth { fields: depth.fields + 1, introspected, ..depth },
            &mut selected.children,
        )?;
        Ok(selected)
    }

    fn is_included(&mut self, directives: &[Positioned<Directive>]) -> Result<bool, Refusal> {
        let mut included = true;
        for Positioned { node: directive, .. } in directives {
            self.spend()?;
            if let Some(condition) = directive.get_argument("if") {
                included &=
                    (self.value(&condition.node)? == Some(Value::Boolean(true))) == (directive.name.node != "skip");
            }
        }
        Ok(included)
    }

    /// `None` for a variable that was not given, which is as if nothing were written.
    fn value(&mut self, written: &Written) -> Result<Option<Value>, Refusal> {
        Ok(match written {
            Written::Variable(name) => {
                let definition =
                    self.operation.variable_definitions.iter().find(|definition| definition.node.name.node == *name);
                let given = self
                    .variables
                    .get(name)
                    .or_else(|| definition?.node.default_value.as_ref().map(|default| &default.node));
                given.map(|given| self.charge(given).map(|()| given.clone())).transpose()?
            }
            Written::List(items) => Some(Value::List(
                items.iter().map(|item| self.value(item).map(Option::unwrap_or_default)).collect::<Result<_, _>>()?,
            )),
            Written::Object(entries) => {
                let mut object = Arguments::new();
                for (name, value) in entries {
                    self.spend()?;
                    object.extend(self.value(value)?.map(|value| (name.clone(), value)));
                }
                Some(Value::Object(object))
            }
            plain => plain.clone().into_const(),
        })
    }

    /// A variable costs each time that it is used. A long list of values costs one for every hundred.
    fn charge(&mut self, value: &Value) -> Result<(), Refusal> {
        match value {
            Value::Object(entries) => {
                entries.values().try_for_each(|value| self.spend().and_then(|()| self.charge(value)))
            }
            Value::List(items) => (0..items.len() / 100)
                .try_for_each(|_| self.spend())
                .and_then(|()| items.iter().try_for_each(|item| self.charge(item))),
            Value::String(text) => (0..text.len() / 4096).try_for_each(|_| self.spend()),
            _ => Ok(()),
        }
    }
}
