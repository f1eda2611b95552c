//! The GraphQL schema, for validation and introspection. Its resolvers never run.

mod filters;
mod interfaces;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use anyhow::{Result, anyhow};
use async_graphql::{
    Response,
    dynamic::{
        Enum, FieldFuture, InputValue, Interface, InterfaceField, Object, Scalar, Schema,
        Subscription, SubscriptionField, SubscriptionFieldFuture, TypeRef, Union, {self},
    },
    extensions::{Extension, ExtensionContext, ExtensionFactory, NextExecute},
};
use itertools::Itertools;

pub use self::interfaces::restore_interfaces;
use super::{
    compile::{DIRECTIONS, STATUS_FIELDS},
    custom::Custom,
    model::{AGGREGATES, Field, Kind, Model, Role, Roots, Type},
};

/// As a request's data, it makes the schema stop after validation.
pub struct OnlyValidate;

impl ExtensionFactory for OnlyValidate {
    fn create(&self) -> Arc<dyn Extension> {
        Arc::new(Self)
    }
}

#[async_trait::async_trait]
impl Extension for OnlyValidate {
    async fn execute(
        &self,
        context: &ExtensionContext<'_>,
        operation: Option<&str>,
        next: NextExecute<'_>,
    ) -> Response {
        if context.data_opt::<Self>().is_some() {
            Response::default()
        } else {
            next.run(context, operation).await
        }
    }
}

/// A field, in a form that suits objects, interfaces and subscriptions.
#[derive(Clone)]
struct Output {
    name: String,
    description: Option<String>,
    ty: TypeRef,
    args: Vec<(String, TypeRef)>,
}

macro_rules! fields_of {
    ($holder:expr, $outputs:expr, $new:expr) => {
        $outputs.into_iter().fold($holder, |holder, Output { name, description, ty, args }| {
            let field = args.into_iter().fold($new(name, ty), |field, (name, ty)| {
                field.argument(InputValue::new(name, ty))
            });
            holder.field(description.into_iter().fold(field, |field, text| field.description(text)))
        })
    };
}

fn output(name: impl Into<String>, ty: TypeRef) -> Output {
    Output { name: name.into(), description: None, ty, args: vec![] }
}

fn object(name: impl Into<String>, outputs: impl IntoIterator<Item = Output>) -> Object {
    fields_of!(Object::new(name), outputs, |name, ty| dynamic::Field::new(name, ty, |_| {
        FieldFuture::from_value(None)
    }))
}

struct Builder<'a> {
    model: &'a Model,
    types: Vec<dynamic::Type>,
    filtered: HashSet<&'a str>,
    roots: Vec<Output>,
}

pub fn build(model: &Model, customs: &[Custom]) -> Result<Schema> {
    let mut builder = Builder { model, types: vec![], filtered: HashSet::new(), roots: vec![] };
    builder.add_fixed_types();
    for ty in model.types.values() {
        builder.add_type(ty);
        ty.roots.iter().for_each(|roots| builder.add_roots(ty, roots));
    }
    for Custom { query, row } in customs {
        let args = query.args.iter().map(|(name, scalar)| {
            (name.clone(), wrapped(TypeRef::named(scalar.value.graphql_name()), !scalar.required))
        });
        builder.roots.push(Output {
            description: query.description.clone(),
            args: args.collect(),
            ..output(&query.name, TypeRef::named_nn_list_nn(row))
        });
    }
    let Builder { types, roots, .. } = builder;
    if let Some(twice) = roots.iter().map(|root| &root.name).duplicates().next() {
        return Err(anyhow!("two types would both be queried as `{twice}`: rename one"));
    }
    let subscription = model.subscription_name();
    if let Some(twice) =
        types.iter().map(name_of).chain(["Query", &subscription]).duplicates().next()
    {
        return Err(anyhow!(
            "the API needs the name `{twice}` for a type of its own: rename yours"
        ));
    }
    let idle = |name, ty| {
        SubscriptionField::new(name, ty, |_| {
            SubscriptionFieldFuture::new(async {
                Ok(futures_util::stream::empty::<async_graphql::Result<async_graphql::Value>>())
            })
        })
    };
    let schema = Schema::build("Query", None, Some(&subscription)).register(fields_of!(
        Subscription::new(&subscription),
        roots.clone(),
        idle
    ));
    // Depth is limited before validation.
    let schema = types
        .into_iter()
        .fold(schema.register(object("Query", roots)), |schema, ty| schema.register(ty))
        .limit_recursive_depth(usize::MAX);
    schema
        .extension(OnlyValidate)
        .finish()
        .map_err(|error| anyhow!("the entities make no valid GraphQL schema: {error}"))
}

fn name_of(ty: &dynamic::Type) -> &str {
    match ty {
        dynamic::Type::Scalar(ty) => ty.type_name(),
        dynamic::Type::Object(ty) => ty.type_name(),
        dynamic::Type::InputObject(ty) => ty.type_name(),
        dynamic::Type::Enum(ty) => ty.type_name(),
        dynamic::Type::Interface(ty) => ty.type_name(),
        dynamic::Type::Union(ty) => ty.type_name(),
        dynamic::Type::Subscription(ty) => ty.type_name(),
        dynamic::Type::Upload => "Upload",
    }
}

fn wrapped(ty: TypeRef, nullable: bool) -> TypeRef {
    if nullable { ty } else { TypeRef::NonNull(ty.into()) }
}

fn type_ref(field: &Field) -> TypeRef {
    let ty = match &field.kind {
        Kind::Value(value) => TypeRef::named(value.graphql_name()),
        Kind::RowId => TypeRef::named(TypeRef::STRING),
        Kind::List(item) => TypeRef::List(type_ref(item).into()),
        Kind::Related { target, many: true, .. } => TypeRef::named_nn_list(target),
        Kind::Nested(target) | Kind::Reference(target) | Kind::Related { target, .. } => {
            TypeRef::named(target)
        }
    };
    wrapped(ty, field.nullable)
}

fn where_of(name: &str) -> TypeRef {
    TypeRef::named(format!("{name}WhereInput"))
}

fn list_args(name: &str, order: &str) -> Vec<(String, TypeRef)> {
    let int = || TypeRef::named(TypeRef::INT);
    let args = [
        ("where", where_of(name)),
        ("orderBy", TypeRef::named_nn_list(format!("{order}OrderByInput"))),
        ("offset", int()),
        ("limit", int()),
    ];
    args.map(|(name, ty)| (name.to_owned(), ty)).into()
}

impl<'a> Builder<'a> {
    fn add(&mut self, ty: impl Into<dynamic::Type>) {
        self.types.push(ty.into());
    }

    fn add_fixed_types(&mut self) {
        let scalars = [
            ("BigInt", "A whole number of any size, as a string"),
            ("BigDecimal", "A decimal number of any size, as a string"),
            ("DateTime", "A time, like 2024-01-31T12:00:00.000000Z"),
            ("Bytes", "Hex that starts with 0x"),
            ("JSON", "Any JSON value"),
        ];
        scalars
            .into_iter()
            .for_each(|(name, description)| self.add(Scalar::new(name).description(description)));
        for (name, (description, values)) in &self.model.enums {
            self.add(description.iter().fold(Enum::new(name).items(values), Enum::description));
        }
        let page = [
            ("hasNextPage", "Boolean"),
            ("hasPreviousPage", "Boolean"),
            ("startCursor", "String"),
            ("endCursor", "String"),
        ];
        self.add(object("PageInfo", page.map(|(name, ty)| output(name, TypeRef::named_nn(ty)))));
        let status = || {
            STATUS_FIELDS
                .iter()
                .map(|(name, .., value)| output(*name, TypeRef::named(value.graphql_name())))
        };
        self.add(object("SquidChainStatus", status()));
        self.add(
            object(
                "SquidStatus",
                status().chain([output("chains", TypeRef::named_nn_list_nn("SquidChainStatus"))]),
            )
            .description("The first chain's position, and that of every chain"),
        );
        self.roots.push(output("squidStatus", TypeRef::named_nn("SquidStatus")));
    }

    fn add_type(&mut self, ty: &Type) {
        let model = self.model;
        let outputs = ty.fields.iter().map(|(name, field)| {
            let args = if let Kind::Related { target, many: true, .. } = &field.kind {
                list_args(target, target)
            } else {
                vec![]
            };
            let declared = match ty.role {
                Role::Interface => interfaces::strictest(model, ty, name),
                _ => type_ref(field),
            };
            Output { description: field.description.clone(), args, ..output(name, declared) }
        });
        let description = ty.description.iter();
        match &ty.role {
            Role::Union(members) => self.add(description.fold(
                members.iter().fold(Union::new(&ty.name), Union::possible_type),
                Union::description,
            )),
            Role::Interface => self.add(description.fold(
                fields_of!(Interface::new(&ty.name), outputs, InterfaceField::new),
                Interface::description,
            )),
            _ => self.add(description.fold(
                ty.interfaces.iter().fold(object(&ty.name, outputs), Object::implement),
                Object::description,
            )),
        }
    }

    fn add_roots(&mut self, ty: &'a Type, roots: &Roots) {
        let name = &ty.name;
        self.add_filters(ty);
        let by_type = ["_type_ASC", "_type_DESC"]
            .into_iter()
            .filter(|_| ty.stored().is_none())
            .map(String::from);
        self.add_order(name, self.model.orderings(ty).into_iter().map(|(name, _)| name), by_type);
        self.roots.push(Output {
            args: list_args(name, name),
            ..output(&roots.list, TypeRef::named_nn_list_nn(name))
        });
        let (connection, edge) = (&roots.connection_type, &roots.edge_type);
        self.add(object(
            edge,
            [
                output("node", TypeRef::named_nn(name)),
                output("cursor", TypeRef::named_nn("String")),
            ],
        ));
        let parts = [
            ("edges", TypeRef::named_nn_list_nn(edge)),
            ("pageInfo", TypeRef::named_nn("PageInfo")),
            ("totalCount", TypeRef::named_nn("Int")),
        ];
        self.add(object(connection, parts.map(|(name, ty)| output(name, ty))));
        let mut args = list_args(name, name);
        args.splice(
            2..,
            [("after".into(), TypeRef::named("String")), ("first".into(), TypeRef::named("Int"))],
        );
        self.roots
            .push(Output { args, ..output(&roots.connection, TypeRef::named_nn(connection)) });
        if ty.stored().is_some() {
            self.roots.push(Output {
                args: vec![("id".into(), TypeRef::named_nn("String"))],
                ..output(&roots.by_id, TypeRef::named(name))
            });
            self.add_aggregate(ty, &roots.aggregate);
        }
    }

    fn add_order(
        &mut self,
        name: &str,
        terms: impl Iterator<Item = String>,
        more: impl Iterator<Item = String>,
    ) {
        let items = terms.flat_map(|term| DIRECTIONS.map(|(ending, ..)| format!("{term}{ending}")));
        self.add(Enum::new(format!("{name}OrderByInput")).items(items.chain(more)));
    }

    fn add_aggregate(&mut self, ty: &Type, root: &str) {
        let name = self.model.aggregate_name(ty);
        self.add(object(
            format!("{name}_key"),
            ty.group_keys()
                .map(|(key, _, value)| output(key, TypeRef::named(value.graphql_name()))),
        ));
        self.add(Enum::new(format!("{name}GroupBy")).items(ty.group_keys().map(|(key, ..)| key)));
        let mut parts = vec![
            output("key", TypeRef::named_nn(format!("{name}_key"))),
            output("count", TypeRef::named_nn("Int")),
        ];
        let mut terms = ty
            .group_keys()
            .map(|(key, ..)| format!("key_{key}"))
            .chain(["count".into()])
            .collect_vec();
        for function in
            AGGREGATES.into_iter().filter(|function| ty.measures(function).next().is_some())
        {
            self.add(object(
                format!("{name}_{function}"),
                ty.measures(function)
                    .map(|(field, value)| output(field, TypeRef::named(value.graphql_name()))),
            ));
            parts.push(output(function, TypeRef::named_nn(format!("{name}_{function}"))));
            terms.extend(ty.measures(function).map(|(field, _)| format!("{function}_{field}")));
        }
        self.add(object(&name, parts));
        self.add_order(&name, terms.into_iter(), std::iter::empty());
        let args = [
            list_args(&ty.name, &name),
            vec![("groupBy".into(), TypeRef::named_nn_list(format!("{name}GroupBy")))],
        ]
        .concat();
        self.roots.push(Output { args, ..output(root, TypeRef::named_nn_list_nn(name)) });
    }
}
