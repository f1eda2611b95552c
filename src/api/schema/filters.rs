//! The types of `where` and `orderBy`.

use async_graphql::dynamic::{InputObject, InputValue, TypeRef};

use super::{Builder, openreader, thegraph, type_ref};
use crate::api::{
    Dialect,
    dialect::{Operator, thegraph::CHANGE_BLOCK},
    model::{Field, Kind, Type},
};

impl<'a> Builder<'a> {
    /// Those of a type that is listed, and of all that it leads to.
    pub(super) fn add_inputs(&mut self, ty: &'a Type) {
        let (model, mut waiting) = (self.model, vec![(ty, true)]);
        while let Some((ty, is_listed)) = waiting.pop() {
            if is_listed && self.ordered.insert(&ty.name) {
                self.add(match model.dialect {
                    Dialect::OpenReader => openreader::order(ty),
                    Dialect::TheGraph => thegraph::order(ty),
                });
            }
            if self.filtered.insert(&ty.name) {
                self.add_where(ty);
                for field in ty.fields.values() {
                    let target = field.target().or(field.listed());
                    waiting.extend(target.map(|it| (&model.types[it], field.listed().is_some())));
                }
            }
        }
    }

    fn where_name(&self, ty: &str) -> String {
        match self.model.dialect {
            Dialect::OpenReader => openreader::where_name(ty),
            Dialect::TheGraph => thegraph::where_name(ty),
        }
    }

    fn add_where(&mut self, ty: &Type) {
        let (name, conjunctions) = (self.where_name(&ty.name), self.model.dialect.conjunctions());
        let mut input = InputObject::new(&name);
        for (key, (field, operator)) in &ty.filters {
            if !conjunctions.contains(&key.as_str()) {
                input =
                    input.field(InputValue::new(key, self.operand(&ty.fields[field], *operator)));
            }
        }
        let mut list = TypeRef::named_nn_list(&name);
        if self.model.dialect == Dialect::TheGraph {
            list = TypeRef::named_list(&name);
            if !ty.filters.contains_key(CHANGE_BLOCK) {
                input = input.field(thegraph::change_block());
            }
        }
        self.add(
            conjunctions
                .into_iter()
                .fold(input, |input, word| input.field(InputValue::new(word, list.clone()))),
        );
    }

    fn operand(&self, field: &Field, operator: Operator) -> TypeRef {
        let value = field.compared_as();
        match (operator, &field.kind) {
            (Operator::IsNull, _) => TypeRef::named(TypeRef::BOOLEAN),
            (Operator::Is(_) | Operator::IsNot(_), Kind::List(item)) => {
                TypeRef::List(type_ref(item).into())
            }
            (Operator::Is(test) | Operator::IsNot(test), _) if test.takes_list() => {
                TypeRef::named_nn_list(value.graphql_name())
            }
            (Operator::Is(_) | Operator::IsNot(_), _) => TypeRef::named(value.graphql_name()),
            _ => TypeRef::named(
                self.where_name(field.target().or(field.listed()).unwrap_or_default()),
            ),
        }
    }
}
