//! The types of `where`.

use async_graphql::dynamic::{InputObject, InputValue, TypeRef};
use itertools::Itertools;

use super::{Builder, type_ref, where_of};
use crate::api::model::{Field, Kind, Type};

impl<'a> Builder<'a> {
    /// Those of the type, and of all that it leads to.
    pub(super) fn add_filters(&mut self, ty: &'a Type) {
        let mut waiting = vec![ty];
        while let Some(ty) = waiting.pop() {
            if self.filtered.insert(&ty.name) {
                self.add_where(ty);
                waiting.extend(
                    ty.fields.values().filter_map(Field::target).map(|it| &self.model.types[it]),
                );
            }
        }
    }

    fn add_where(&mut self, ty: &Type) {
        let mut filters = vec![];
        for (name, field) in &ty.fields {
            filters.extend(
                filters_of(field)
                    .into_iter()
                    .map(|(operator, ty)| (format!("{name}_{operator}"), ty)),
            );
            if let Some(target) = field.target() {
                filters.push((name.clone(), where_of(target)));
            }
        }
        filters.extend(
            ["AND", "OR"].map(|word| {
                (word.into(), TypeRef::named_nn_list(format!("{}WhereInput", ty.name)))
            }),
        );
        let filters = filters.into_iter().unique_by(|(name, _)| name.clone());
        self.add(
            filters
                .fold(InputObject::new(format!("{}WhereInput", ty.name)), |input, (name, ty)| {
                    input.field(InputValue::new(name, ty))
                }),
        );
    }
}

fn filters_of(field: &Field) -> Vec<(&'static str, TypeRef)> {
    let of_value = |operator: &'static str, name: &str| match operator {
        "isNull" => (operator, TypeRef::named("Boolean")),
        "in" | "not_in" => (operator, TypeRef::named_nn_list(name)),
        _ => (operator, TypeRef::named(name)),
    };
    let is_null = of_value("isNull", "");
    match &field.kind {
        Kind::Value(value) => value
            .operators()
            .into_iter()
            .map(|operator| of_value(operator, value.graphql_name()))
            .collect(),
        Kind::RowId => {
            ["eq", "not_eq", "in", "not_in"].map(|operator| of_value(operator, "String")).into()
        }
        Kind::List(item) if matches!(item.kind, Kind::Value(_)) => {
            ["containsAll", "containsAny", "containsNone"]
                .map(|operator| (operator, TypeRef::List(type_ref(item).into())))
                .into_iter()
                .chain([is_null])
                .collect()
        }
        Kind::Related { target, many: true, .. } => {
            ["every", "some", "none"].map(|operator| (operator, where_of(target))).into()
        }
        _ => vec![is_null],
    }
}
