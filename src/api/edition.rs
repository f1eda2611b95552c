//! What is served between two migrations, and the statement that it makes of a request.

use super::ServedStream;
use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;
use async_graphql::{dynamic::Schema, parser::types::OperationType};
use itertools::Itertools;

use super::{
    ApiSettings, Cursors, Limits,
    compile::{Statement, compile},
    custom::Custom,
    dialect::{Context, resolve},
    failed::Failed,
    model::Model,
    pool::Pool,
    request::{Parser, Request, expand, fill_variables},
    schema::{self, OnlyValidate},
};
use crate::sink::postgres::ChainSchemas;

pub struct Edition {
    model: Model,
    customs: Vec<Custom>,
    schema: Schema,
    cursors: Cursors,
    names: Vec<String>,
    pub streams: Vec<Arc<ServedStream>>,
    /// Each chain, and whether its state exists yet.
    pub chains: Vec<(ChainSchemas, AtomicBool)>,
}

pub struct Compiled {
    pub statement: Statement,
    pub is_subscription: bool,
}

impl Edition {
    pub async fn new(settings: ApiSettings, pool: &Pool) -> Result<Self> {
        let ApiSettings {
            dialect,
            schema,
            entities,
            chains,
            tables,
            queries,
            cursors,
            streams,
            ..
        } = settings;
        let mut model = Model::new(dialect, &schema, &entities, &chains, tables.as_deref());
        let mut customs = vec![];
        for query in queries {
            customs.push(query.describe(pool, &mut model).await?);
        }
        Ok(Self {
            schema: schema::build(&model, &customs)?,
            names: chains.iter().map(|chain| chain.schemas.chain.clone()).collect(),
            chains: chains.into_iter().map(|chain| (chain.schemas, false.into())).collect(),
            streams: streams.into_iter().map(Arc::new).collect(),
            cursors,
            model,
            customs,
        })
    }

    /// It never waits, so that no more requests are unfolded at once than there are threads.
    pub async fn compile(
        &self,
        request: &Request,
        parser: &Parser,
        limits: &Limits,
    ) -> Result<Compiled, Failed> {
        let ((query, name, _), mut variables) = (request.texts(), request.variables()?);
        let parsed = parser.parse(query)?;
        let operation = expand(&parsed.exact, name, &variables, limits).map_err(Failed::invalid)?;
        fill_variables(&parsed.written, name, &mut variables).map_err(Failed::invalid)?;
        let asks = |name: &str| operation.fields.iter().any(|field| field.name == name);
        if let Some((name, what)) = self.model.lacking.iter().find(|(name, _)| asks(name))
            && !self.customs.iter().any(|custom| custom.query.name == *name)
        {
            return Err(Failed::invalid(format!(
                "`{name}` needs {what}, which squid does not have: write a query of that name \
                 under api.queries"
            )));
        }

        let mut checked = async_graphql::Request::new("").variables(variables);
        checked.operation_name = name.map(String::from);
        checked.set_parsed_query(parsed.written.clone());
        let checked = match asks("__schema") || asks("__type") {
            true => checked.only_introspection(),
            false => checked.data(OnlyValidate),
        };
        let mut introspection =
            self.schema.execute(checked).await.into_result().map_err(Failed::Invalid)?.data;
        schema::restore_interfaces(&self.model, &mut introspection);

        let Self { model, customs, cursors, names, .. } = self;
        let context = Context {
            model,
            customs,
            limits,
            cursors: *cursors,
            chains: names,
            introspection: &introspection,
        };
        let is_subscription = operation.ty == OperationType::Subscription;
        let root = if is_subscription { &model.subscription_name() } else { "Query" };
        let chains =
            self.chains.iter().map(|(it, started)| (it, started.load(Relaxed))).collect_vec();
        let statement = resolve(context, root, &operation.fields)
            .and_then(|query| compile(model, limits, &chains, &query));
        Ok(Compiled { statement: statement.map_err(Failed::invalid)?, is_subscription })
    }
}
