//! Gives a chain's handlers their rows, inside the open transaction.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::{handler_store::HandlerStore, mapper::Mapper};
use crate::{
    handlers::{Batch, Log, Orphaned, Program, Runner},
    model::{
        BlockRows,
        table::{Parcel, Rows, Table},
    },
    sink::{
        SinkError,
        postgres::{
            connection::sql::{ident, idents},
            ddl::table_ddl::column_list,
            write::load::copy_out_while,
        },
    },
};

/// Three batches are in memory, beside the cache.
pub const HANDLED_BATCH_BYTES: usize = 24 << 20;

/// Where the handlers' rows are.
#[derive(Clone, Copy)]
pub enum Input<'a> {
    InMemory { batch: Option<&'a Batch>, next: Option<&'a Batch> },
    BatchTables { is_trial: bool },
}

#[derive(Clone, Copy)]
pub struct Handling<'a> {
    pub mapper: Mapper<'a>,
    pub program: &'a Arc<Program>,
    pub input: Input<'a>,
}

impl Handling<'_> {
    pub async fn run(self, connection: &mut PgConnection) -> Result<Log> {
        let Self { mapper, program, input } = self;
        let (batch, next) = match input {
            Input::InMemory { batch: None, .. } => return Ok(Log::default()),
            Input::InMemory { batch: Some(batch), next } => (batch.clone(), next.cloned()),
            Input::BatchTables { .. } => {
                let rows_of = |table: &Table| format!("pg_temp.{}", ident(&table.batch_name()));
                (mapper.read_handled(connection, program, rows_of, usize::MAX).await?.0, None)
            }
        };
        let mut runner = Runner::of(mapper.entity_schema, &mapper.schemas.chain, program).await?;
        let store = &mut HandlerStore { connection, mapper };
        let outcome = match input {
            Input::BatchTables { is_trial: true } => runner.try_out(store, batch).await,
            _ => runner.run(store, batch, next).await,
        };
        outcome.map_err(
            |error| if error.is::<Orphaned>() { SinkError::Outdated.into() } else { error },
        )
    }
}

impl Mapper<'_> {
    /// The stored rows that handlers get, and their bytes. `rows_of` goes after `from`. The rows
    /// past `most_bytes` are only counted.
    pub async fn read_handled(
        self,
        connection: &mut PgConnection,
        program: &Program,
        rows_of: impl Fn(&Table) -> String,
        most_bytes: usize,
    ) -> Result<(Batch, usize)> {
        let ((places, tables), mut part, mut bytes) = (self.handled_tables(program), vec![], 0);
        for (place, table) in places.iter().zip(&tables) {
            let (columns, key) = (column_list(table), idents(&table.key));
            let select = format!("select {columns} from {} order by {key}", rows_of(table));
            let is_kept = |more| {
                bytes += more;
                bytes <= most_bytes
            };
            part.push(Parcel::plain(match place {
                Some(_) => copy_out_while(connection, &select, is_kept).await?.unwrap_or_default(),
                None => Rows::default(),
            }));
        }
        Ok((Batch::new(tables, vec![part]), bytes))
    }

    /// What the handlers get of these blocks, if the chain has any.
    pub fn handled(self, parts: &[&BlockRows]) -> Option<Batch> {
        let (places, tables) = self.handled_tables(self.definition.handlers.as_ref()?);
        let rows = |part: &BlockRows, place: Option<usize>| {
            place.map_or_else(|| Parcel::plain(Rows::default()), |at| part.rows[at].clone())
        };
        let parts = parts.iter().map(|part| places.iter().map(|&at| rows(part, at)).collect_vec());
        Some(Batch::new(tables, parts.collect()))
    }

    /// Lets them work while the batch's rows are sent.
    pub async fn start_handlers(self, batch: Option<Batch>) -> Result<()> {
        if let Some((program, batch)) = self.definition.handlers.as_ref().zip(batch) {
            Runner::of(self.entity_schema, &self.schemas.chain, program).await?.start(batch);
        }
        Ok(())
    }

    /// Each after its place in the definition. A table that the user has dropped has none.
    fn handled_tables(self, program: &Program) -> (Vec<Option<usize>>, Vec<Table>) {
        let find = |name: &String| match self
            .definition
            .tables
            .iter()
            .find_position(|table| table.name == *name)
        {
            Some((at, table)) => (Some(at), table.clone()),
            None => (None, Table::raw(name.clone(), "", "")),
        };
        program.tables.iter().map(find).unzip()
    }
}
