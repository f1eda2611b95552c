//! A chain's state schema.

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, Row, postgres::PgRow, types::Json};

use super::{
    Definition, Home,
    sql::{ident, literal, qualified, query},
};
use crate::{
    chain::{BlockRef, Coverage},
    fallback::Identity,
    table::Table,
};

const FORMAT: i32 = 1;

#[derive(Clone, Debug)]
pub struct State {
    pub home: Home,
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
    pub build: Build,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Build {
    pub definition: Definition,
    /// Tables that left the manifest, and what they hold, in case they come back.
    pub retired_tables: Vec<Table>,
    pub retired_coverage: Vec<Coverage>,
    /// What the definition selects in the finalized past, and the tables lack.
    pub gaps: Vec<Coverage>,
    /// What `squid migrate` replaced last, so that a process with the old manifest cannot put it back.
    pub superseded: Option<Definition>,
}

impl Build {
    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.definition.tables.iter().chain(&self.retired_tables)
    }

    /// Forgets a table whose rows are gone.
    pub fn forget(&mut self, table: &Table) {
        for tables in [&mut self.definition.tables, &mut self.retired_tables] {
            tables.retain(|held| held.name != table.name);
        }
        for coverage in [&mut self.definition.coverage, &mut self.retired_coverage] {
            coverage.retain(|part| part.table.as_ref() != Some(&table.name));
        }
    }
}

impl State {
    pub(super) fn empty(home: &Home) -> Self {
        Self {
            home: home.clone(),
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
            build: Build::default(),
        }
    }

    pub(super) fn creation(home: &Home) -> String {
        format!(
            "set local search_path = {};\n{}\ninsert into squid_status (chain) values ({});\ninsert into squid_build values ({FORMAT}, '{{}}')",
            ident(&home.state_schema),
            include_str!("../../../migrations/0001_state.sql"),
            literal(&home.chain),
        )
    }

    /// `None` before the chain's first migration.
    pub async fn load(connection: &mut PgConnection, home: &Home) -> Result<Option<Self>> {
        let exists = query("select to_regclass($1) is not null").bind(home.state_table("squid_build"));
        if !exists.persistent(false).fetch_one(&mut *connection).await?.try_get(0)? {
            return Ok(None);
        }
        let state = Self::read(connection, &home.state_schema).await?;
        let Home { chain, schema, state_schema } = &state.home;
        if *chain != home.chain {
            bail!(
                "the state schema `{state_schema}` belongs to chain {chain}: give chain {} another `stateSchema`",
                home.chain
            );
        }
        if *schema != home.schema {
            bail!(
                "chain {chain} has its tables in schema `{schema}`, not `{}`: put that back, or start afresh with another `stateSchema`",
                home.schema
            );
        }
        Ok(Some(state))
    }

    /// Reads the state again, and holds its writer back until the transaction ends.
    pub(super) async fn lock(connection: &mut PgConnection, home: &Home) -> Result<Self> {
        query(format!("select from {} for update", home.state_table("squid_status"))).execute(&mut *connection).await?;
        Self::read(connection, &home.state_schema).await
    }

    /// Every chain whose tables are in a schema, from whichever manifest.
    pub async fn sharing(connection: &mut PgConnection, schema: &str) -> Result<Vec<Self>> {
        let homes = "select nspname::text from pg_class join pg_namespace n on n.oid = relnamespace
            where relname = 'squid_build' and has_schema_privilege(n.oid, 'usage') and has_table_privilege(pg_class.oid, 'select')
            order by 1";
        let mut states = vec![];
        for row in query(homes).persistent(false).fetch_all(&mut *connection).await? {
            let state_schema: String = row.try_get(0)?;
            let shares = query(format!(
                "select from {} where build -> 'definition' ->> 'schema' = $1",
                qualified(&state_schema, "squid_build")
            ));
            if shares.bind(schema).persistent(false).fetch_optional(&mut *connection).await?.is_some() {
                states.push(Self::read(connection, &state_schema).await?);
            }
        }
        Ok(states)
    }

    async fn read(connection: &mut PgConnection, state_schema: &str) -> Result<Self> {
        let select = format!("select * from {0}.squid_status, {0}.squid_build", ident(state_schema));
        let row = query(select).persistent(false).fetch_optional(connection).await?;
        let row = row.with_context(|| {
            format!("the state in schema `{state_schema}` has been emptied: drop that schema to start afresh")
        })?;
        let format: i32 = row.try_get("format")?;
        if format != FORMAT {
            bail!("the state in schema `{state_schema}` has format {format}, from a later squid: upgrade this one");
        }
        let Json(build): Json<Build> = row.try_get("build")?;
        let finalized_height = number(&row, "finalized_height")?;
        Ok(Self {
            home: Home {
                chain: row.try_get("chain")?,
                schema: build.definition.schema.clone(),
                state_schema: state_schema.into(),
            },
            revision: row.try_get("revision")?,
            height: number(&row, "height")?,
            finalized_height,
            finalized: finalized_height
                .zip(row.try_get("finalized_hash")?)
                .map(|(number, hash)| BlockRef { number, hash }),
            identity: row.try_get::<Json<_>, _>("identity")?.0,
            gap_height: number(&row, "gap_height")?,
            frozen: row.try_get("frozen")?,
            synced: row.try_get("synced")?,
            head: number(&row, "head")?,
            source: row.try_get("source")?,
            trouble: row.try_get("trouble")?,
            rows_written: number(&row, "rows_written")?.unwrap_or(0),
            build,
        })
    }

    pub async fn unfinalized(&self, connection: &mut PgConnection) -> Result<Vec<BlockRef>> {
        let rows = query(format!("select number, hash from {} order by 1", self.home.state_table("squid_blocks")))
            .fetch_all(connection)
            .await?;
        rows.iter()
            .map(|row| Ok(BlockRef { number: row.try_get::<i64, _>(0)? as u64, hash: row.try_get(1)? }))
            .collect()
    }

    /// Stores all but the position, under a new revision.
    pub(super) async fn save(&mut self, connection: &mut PgConnection) -> Result<()> {
        self.revision += 1;
        let (status, build) = (self.home.state_table("squid_status"), self.home.state_table("squid_build"));
        let update = query(format!(
            "with status as (update {status} set revision = $1, gap_height = $2, frozen = $3, identity = $4) update {build} set build = $5"
        ));
        let update =
            update.bind(self.revision).bind(signed(self.gap_height)).bind(self.frozen).bind(Json(&self.identity));
        update.bind(Json(&self.build)).execute(connection).await?;
        Ok(())
    }

    /// The gaps without what has been filled of them.
    pub fn open_gaps(&self) -> Vec<Coverage> {
        let rest = crate::chain::BlockRange { from: self.gap_height.map_or(0, |height| height + 1), to: None };
        self.build.gaps.iter().filter_map(|gap| gap.within(rest)).collect()
    }

    /// The first and last block that the gaps still span.
    pub fn gap_span(&self) -> Option<(u64, u64)> {
        let gaps = self.open_gaps();
        gaps.iter().map(|gap| gap.range.from).min().zip(gaps.iter().map(|gap| gap.range.last()).max())
    }

    /// Whether the mappings still lack rows, so that a rebuild would be in vain.
    pub fn awaits_rows(&self) -> bool {
        self.build.gaps.iter().any(|gap| self.build.definition.maps(gap))
    }
}

fn number(row: &PgRow, column: &str) -> Result<Option<u64>> {
    Ok(row.try_get::<Option<i64>, _>(column)?.map(|number| number as u64))
}

pub(super) fn signed(number: Option<u64>) -> Option<i64> {
    number.map(|number| number as i64)
}
