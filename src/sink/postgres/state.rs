//! A chain's state schema.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use sqlx::{AssertSqlSafe, Executor, PgConnection, Row, postgres::PgRow, raw_sql, types::Json};

use super::{
    ChainSchemas,
    connection::sql::{ident, literal, qualified, query},
    mapping::inputs::Inputs,
    write::forks,
};
use crate::{
    chain::{Coverage, due_gaps},
    model::{BlockRef, Identity},
    sink::{
        Position,
        format::{self, Stored},
        holdings::Holdings,
    },
};

pub const FORMAT: i32 = 3;

#[derive(Clone, Debug)]
pub struct State {
    pub schemas: ChainSchemas,
    pub format: i32,
    pub revision: i64,
    pub height: Option<u64>,
    pub finalized_height: Option<u64>,
    /// Absent too after a rollback below finality, which leaves only the height.
    pub finalized: Option<BlockRef>,
    pub identity: Identity,
    pub gap_height: Option<u64>,
    pub frozen: bool,
    pub synced: bool,
    pub head: Option<u64>,
    pub source: Option<String>,
    pub trouble: Option<String>,
    pub rows_written: u64,
    pub holdings: Holdings,
    /// Of the stored mappings.
    pub inputs: Inputs,
    /// The tables whose indexes are `bigint`. Only a writer looks.
    pub widened: BTreeSet<String>,
    /// Of the blocks that a migration has dropped to fetch them again. Only a writer looks.
    pub last_withdrawn: Option<u64>,
}

impl State {
    pub fn empty(schemas: &ChainSchemas) -> Self {
        Self {
            schemas: schemas.clone(),
            format: FORMAT,
            revision: 0,
            height: None,
            finalized_height: None,
            finalized: None,
            identity: Identity::default(),
            gap_height: None,
            frozen: false,
            synced: false,
            head: None,
            source: None,
            trouble: None,
            rows_written: 0,
            holdings: Holdings::default(),
            inputs: Inputs::default(),
            widened: BTreeSet::new(),
            last_withdrawn: None,
        }
    }

    pub(super) fn creation(schemas: &ChainSchemas) -> String {
        format!(
            "set local search_path = {};\n{}\ninsert into squid_status (chain) values \
             ({});\ninsert into squid_build values ({FORMAT}, '{{}}');\n{}",
            ident(&schemas.state_schema),
            include_str!("../../../migrations/0001_state.sql"),
            literal(&schemas.chain),
            forks::creation(schemas),
        )
    }

    /// `None` before the chain's first migration.
    pub async fn load(
        connection: &mut PgConnection,
        schemas: &ChainSchemas,
    ) -> Result<Option<Self>> {
        match Self::load_without_inputs(connection, schemas).await? {
            Some(state) => state.with_inputs(connection, &[]).await.map(Some),
            None => Ok(None),
        }
    }

    /// Finding them costs more than all the rest, so they are taken from a chain with the same
    /// code.
    pub(super) async fn with_inputs(
        self,
        connection: &mut PgConnection,
        known: &[&Self],
    ) -> Result<Self> {
        let ours = &self.holdings.definition;
        let inputs = match known.iter().find(|other| other.holdings.definition.has_same_code(ours))
        {
            Some(twin) => twin.inputs.clone(),
            None => Inputs::of(connection, ours).await?,
        };
        Ok(Self { inputs, ..self })
    }

    pub async fn load_without_inputs(
        connection: &mut PgConnection,
        schemas: &ChainSchemas,
    ) -> Result<Option<Self>> {
        let Some(state) = Self::read_if_there(connection, &schemas.state_schema).await? else {
            return Ok(None);
        };
        let ChainSchemas { chain, schema, state_schema } = &state.schemas;
        if *chain != schemas.chain {
            bail!(
                "the state schema `{state_schema}` belongs to chain {chain}: give chain {} \
                 another `stateSchema`",
                schemas.chain
            );
        }
        if *schema != schemas.schema {
            bail!(
                "chain {chain} has its tables in schema `{schema}`, not `{}`: put that back, or \
                 start afresh with another `stateSchema`",
                schemas.schema
            );
        }
        Ok(Some(state))
    }

    /// Reads the state again, and holds its writer back until the transaction ends.
    pub(super) async fn lock(
        connection: &mut PgConnection,
        schemas: &ChainSchemas,
    ) -> Result<Self> {
        query(format!("select from {} for update", schemas.state_table("squid_status")))
            .execute(&mut *connection)
            .await?;
        Self::read(connection, &schemas.state_schema).await?.with_inputs(connection, &[]).await
    }

    /// Every chain whose tables are in a schema, from whichever manifest.
    pub async fn sharing(connection: &mut PgConnection, schema: &str) -> Result<Vec<Self>> {
        let chains = "select nspname::text from pg_class join pg_namespace n on n.oid = \
                      relnamespace
            where relname = 'squid_build' and has_schema_privilege(n.oid, 'usage') and \
                      has_table_privilege(pg_class.oid, 'select')
            order by 1";
        let rows = query(chains).persistent(false).fetch_all(&mut *connection).await?;
        let selects = rows.iter().map(|row| {
            format!(
                "{} where build -> 'definition' ->> 'schema' = {}",
                select(row.get(0)),
                literal(schema)
            )
        });
        let mut states: Vec<Self> = vec![];
        for row in connection
            .fetch_all(raw_sql(AssertSqlSafe(selects.collect_vec().join(" union all "))))
            .await?
        {
            let state =
                Self::from_row(&row)?.with_inputs(connection, &states.iter().collect_vec()).await?;
            states.push(state);
        }
        Ok(states)
    }

    /// Without its inputs.
    pub(super) async fn read_if_there(
        connection: &mut PgConnection,
        state_schema: &str,
    ) -> Result<Option<Self>> {
        let exists = query("select to_regclass($1) is not null")
            .bind(qualified(state_schema, "squid_build"));
        match exists.persistent(false).fetch_one(&mut *connection).await?.try_get(0)? {
            true => Self::read(connection, state_schema).await.map(Some),
            false => Ok(None),
        }
    }

    async fn read(connection: &mut PgConnection, state_schema: &str) -> Result<Self> {
        let row =
            query(select(state_schema)).persistent(false).fetch_optional(&mut *connection).await?;
        let row = row.with_context(|| {
            format!(
                "the state in schema `{state_schema}` has been emptied: drop that schema to start \
                 afresh"
            )
        })?;
        Self::from_row(&row)
    }

    fn from_row(row: &PgRow) -> Result<Self> {
        let state_schema: &str = row.try_get("state_schema")?;
        let format: i32 = row.try_get("format")?;
        if format > FORMAT {
            bail!(
                "the state in schema `{state_schema}` has format {format}, from a later squid: \
                 upgrade this one"
            );
        }
        let holdings = row.try_get::<Json<format::Holdings>, _>("build")?.0.live();
        let finalized_height = number(row, "finalized_height")?;
        Ok(Self {
            schemas: ChainSchemas {
                chain: row.try_get("chain")?,
                schema: holdings.definition.schema.clone(),
                state_schema: state_schema.into(),
            },
            format,
            revision: row.try_get("revision")?,
            height: number(row, "height")?,
            finalized_height,
            finalized: finalized_height
                .zip(row.try_get("finalized_hash")?)
                .map(|(number, hash)| BlockRef { number, hash }),
            identity: row.try_get::<Json<format::Identity>, _>("identity")?.0.live(),
            gap_height: number(row, "gap_height")?,
            frozen: row.try_get("frozen")?,
            synced: row.try_get("synced")?,
            head: number(row, "head")?,
            source: row.try_get("source")?,
            trouble: row.try_get("trouble")?,
            rows_written: number(row, "rows_written")?.unwrap_or(0),
            inputs: Inputs::default(),
            widened: BTreeSet::new(),
            last_withdrawn: None,
            holdings,
        })
    }

    pub async fn unfinalized(&self, connection: &mut PgConnection) -> Result<Vec<BlockRef>> {
        let rows = query(format!(
            "select number, hash from {} order by 1",
            self.schemas.state_table("squid_blocks")
        ))
        .fetch_all(connection)
        .await?;
        rows.iter()
            .map(|row| {
                Ok(BlockRef { number: row.try_get::<i64, _>(0)? as u64, hash: row.try_get(1)? })
            })
            .collect()
    }

    /// Stores all but the position, under a new revision.
    pub(super) async fn save(&mut self, connection: &mut PgConnection) -> Result<()> {
        self.revision += 1;
        let (status, build) =
            (self.schemas.state_table("squid_status"), self.schemas.state_table("squid_build"));
        let update = query(format!(
            "with status as (update {status} set revision = $1, gap_height = $2, frozen = $3, \
             identity = $4) update {build} set build = $5"
        ));
        let update = update
            .bind(self.revision)
            .bind(signed(self.gap_height))
            .bind(self.frozen)
            .bind(Json(format::Identity::of(&self.identity)));
        update.bind(Json(format::Holdings::of(&self.holdings))).execute(connection).await?;
        Ok(())
    }

    pub fn position(&self) -> Position {
        Position { height: self.height, gap: self.gap_span(), is_frozen: self.frozen }
    }

    /// The gaps without what has been filled of them.
    pub fn due_gaps(&self) -> Vec<Coverage> {
        let rest = crate::model::BlockRange {
            from: self.gap_height.map_or(0, |height| height + 1),
            to: None,
        };
        due_gaps(&self.holdings.gaps).iter().filter_map(|gap| gap.within(rest)).collect()
    }

    /// Those that cannot be filled before the due ones are.
    pub fn waiting_gaps(&self) -> Vec<Coverage> {
        let due = due_gaps(&self.holdings.gaps);
        self.holdings.gaps.iter().filter(|gap| !due.contains(gap)).cloned().collect()
    }

    pub fn open_gaps(&self) -> Vec<Coverage> {
        [self.due_gaps(), self.waiting_gaps()].concat()
    }

    /// The first and last block that the gaps still span.
    pub fn gap_span(&self) -> Option<(u64, u64)> {
        let gaps = self.open_gaps();
        gaps.iter()
            .map(|gap| gap.range.from)
            .min()
            .zip(gaps.iter().map(|gap| gap.range.last()).max())
    }

    /// Whether the mappings still lack rows, so that a rebuild would be in vain.
    pub fn awaits_rows(&self) -> bool {
        self.holdings.gaps.iter().any(|gap| self.inputs.need(gap))
    }
}

fn select(state_schema: &str) -> String {
    format!(
        "select {}::text as state_schema, * from {1}.squid_status, {1}.squid_build",
        literal(state_schema),
        ident(state_schema)
    )
}

fn number(row: &PgRow, column: &str) -> Result<Option<u64>> {
    Ok(row.try_get::<Option<i64>, _>(column)?.map(|number| number as u64))
}

pub(super) fn signed(number: Option<u64>) -> Option<i64> {
    number.map(|number| number as i64)
}

/// As SQL, where -1 stands for before the first block.
pub fn or_start(number: Option<u64>) -> i64 {
    signed(number).unwrap_or(-1)
}
