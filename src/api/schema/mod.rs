//! The GraphQL schema, for validation and introspection. Its resolvers never run.

mod filters;
mod interfaces;
mod openreader;
#[cfg(test)]
mod tests;
mod thegraph;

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
    Dialect,
    custom::Custom,
    dialect::STATUS_FIELDS,
    model::{Field, Kind, Model, Role, Type},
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
    args: Vec<Arg>,
}

#[derive(Clone)]
struct Arg {
    name: String,
    ty: TypeRef,
    default: Option<async_graphql::Value>,
}

fn arg(name: &str, ty: TypeRef) -> Arg {
    Arg { name: name.into(), ty, default: None }
}

macro_rules! fields_of {
    ($holder:expr, $outputs:expr, $new:expr) => {
        $outputs.into_iter().fold($holder, |holder, Output { name, description, ty, args }| {
            let field =
                args.into_iter().fold($new(name, ty), |field, Arg { name, ty, default }| {
                    let input = InputValue::new(name, ty);
                    field.argument(default.into_iter().fold(input, InputValue::default_value))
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
    ordered: HashSet<&'a str>,
    roots: Vec<Output>,
}

pub fn build(model: &Model, customs: &[Custom]) -> Result<Schema> {
    let mut builder = Builder {
        model,
        types: vec![],
        filtered: HashSet::new(),
        ordered: HashSet::new(),
        roots: vec![],
    };
    builder.add_fixed_types();
    for ty in model.types.values() {
        builder.add_type(ty);
        let Some(roots) = &ty.roots else { continue };
        builder.add_inputs(ty);
        match model.dialect {
            Dialect::OpenReader => openreader::add_roots(&mut builder, ty, roots),
            Dialect::TheGraph => thegraph::add_roots(&mut builder, ty, roots),
        }
    }
    for Custom { query, row } in customs {
        let args = query.args.iter().map(|(name, scalar)| {
            arg(name, wrapped(TypeRef::named(scalar.value.graphql_name()), !scalar.required))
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
        Kind::References(target) | Kind::Related { target, many: true, .. } => {
            TypeRef::named_nn_list(target)
        }
        Kind::Nested(target) | Kind::Reference(target) | Kind::Related { target, .. } => {
            TypeRef::named(target)
        }
    };
    wrapped(ty, field.nullable)
}

impl Builder<'_> {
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
        let model = self.model;
        let of_subgraphs = [
            ("Int8", "A whole number of 64 bits, as a string"),
            ("Timestamp", "Microseconds since 1970, as a string"),
        ];
        scalars
            .into_iter()
            .chain(of_subgraphs.into_iter().filter(|(name, _)| !model.has_type(name)))
            .for_each(|(name, description)| self.add(Scalar::new(name).description(description)));
        for (name, (description, values)) in &self.model.enums {
            self.add(description.iter().fold(Enum::new(name).items(values), Enum::description));
        }
        match model.dialect {
            Dialect::OpenReader => openreader::add_fixed_types(self),
            Dialect::TheGraph => thegraph::add_fixed_types(self),
        }
        let status = || {
            let fields = STATUS_FIELDS.into_iter().map(|(name, _, ty)| (name, ty));
            [("chain", "String")]
                .into_iter()
                .chain(fields)
                .map(|(name, ty)| output(name, TypeRef::named(ty)))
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
            let args = match (field.listed(), model.dialect) {
                (Some(target), Dialect::OpenReader) => openreader::list_args(target, target),
                (Some(target), Dialect::TheGraph) => thegraph::list_args(target),
                (None, _) => vec![],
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
}
