//! Runs a chain's mappings on rows that are stored, which then see no row of a later block.

use anyhow::Result;
use itertools::Itertools;
use sqlx::{PgConnection, Row};

use super::{
    handling::Input,
    mapper::Mapper,
    routines,
    script::{Origin, Script},
};
use crate::{
    model::table::Table,
    sink::postgres::{
        State,
        connection::sql::{ident, idents, literal, query, run},
        ddl::table_ddl::column_list,
        state::or_start,
    },
};

/// The blocks above `after`, up to `last`.
#[derive(Clone, Copy, Debug)]
pub struct Span {
    pub after: Option<u64>,
    pub last: u64,
}

impl Span {
    pub fn first(self) -> u64 {
        self.after.map_or(0, |after| after + 1)
    }

    /// `None` if it would have no block.
    pub fn between(after: Option<u64>, last: Option<u64>) -> Option<Self> {
        last.filter(|_| after < last).map(|last| Self { after, last })
    }
}

#[derive(Clone, Copy)]
pub struct Replay<'a> {
    pub mapper: Mapper<'a>,
    later_rows: LaterRows,
    /// Whether its result is only looked at.
    is_trial: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum LaterRows {
    /// Views stand in for the chain's tables.
    Hidden,
    /// They are taken out of the tables for the while, which leaves those tables' row types as they
    /// are.
    SetAside,
}

impl<'a> Replay<'a> {
    /// On the real entities. The session must be prepared, and the chain's writer held back.
    pub fn in_place(state: &'a State) -> Self {
        Self { mapper: Mapper::of(state), later_rows: LaterRows::SetAside, is_trial: false }
    }

    /// On the entities of a rebuild's own schema, beside the chain's writer.
    pub async fn apart(
        connection: &mut PgConnection,
        state: &'a State,
        staging: &'a str,
    ) -> Result<Self> {
        let (schemas, definition) = (&state.schemas, &state.holdings.definition);
        run(
            connection,
            format!("discard temp; set search_path = {}, public", ident(&schemas.schema)),
        )
        .await?;
        // The user's views would lead past the stand-ins. In a second round they find one
        // another's.
        let select = "select format('create or replace temp view %I as %s', relname, \
                      pg_get_viewdef(oid)) from pg_class
            where relkind = 'v' and relname = any ($1) and pg_table_is_visible(oid) and \
                      relnamespace <> 'pg_catalog'::regnamespace order by oid";
        let users = query(select).bind(&state.inputs.views).fetch_all(&mut *connection).await?;
        let users = users.iter().map(|row| row.get::<&str, _>(0)).join("\n");
        let own = definition.tables.iter().map(|table| {
            format!(
                "create temp view {} as select * from {} where chain <> {} or block_number <= \
                 (select current_setting('squid.last')::bigint)",
                ident(&table.name),
                schemas.table(&table.name),
                literal(&schemas.chain),
            )
        });
        let (mapper, own) =
            (Mapper { entity_schema: staging, ..Mapper::of(state) }, own.collect_vec().join("; "));
        mapper.prepare(connection).await?;
        run(connection, format!("{own}; {users} {users}")).await?;
        // A routine's arguments and result may be rows of a table, which are another type here.
        routines::create(connection, definition, staging, &state.inputs.keys).await?;
        Ok(Self { mapper, later_rows: LaterRows::Hidden, is_trial: false })
    }

    pub fn as_trial(self) -> Self {
        Self { is_trial: true, ..self }
    }

    /// The span as one batch.
    pub fn push(self, script: &mut Script<'a>, span: Span) {
        self.push_part(script, span, &[]);
    }

    /// The same, for handlers that have their rows already.
    pub(super) fn push_handled(self, script: &mut Script<'a>, span: Span, input: Input<'a>) {
        if !self.mapper.definition.mappings.is_empty() {
            self.push_rows(script, span, &[]);
        }
        self.push_code(script, span, input);
    }

    /// With only so many rows of each batched table, where `limits` has a number for it.
    pub(super) fn push_part(self, script: &mut Script<'a>, span: Span, limits: &[i64]) {
        self.push_rows(script, span, limits);
        self.push_code(script, span, Input::BatchTables { is_trial: self.is_trial });
    }

    fn push_rows(self, script: &mut Script<'a>, span: Span, limits: &[i64]) {
        for (at, table) in self.mapper.batched().enumerate() {
            let (batch, limit) =
                (ident(&table.batch_name()), limits.get(at).map_or("all".into(), i64::to_string));
            let (columns, rows, key) =
                (column_list(table), self.rows_of(table, span), idents(&table.key));
            script.push(format!("truncate {batch}"));
            script.push(format!(
                "insert into {batch} select {columns} from {rows} order by {key} limit {limit}"
            ));
        }
    }

    fn push_code(self, script: &mut Script<'a>, span: Span, input: Input<'a>) {
        let schemas = self.mapper.schemas;
        script.push(format!("set local squid.last = {}", span.last));
        let set_aside =
            self.mapper.inputs.stored.iter().filter(|_| self.later_rows == LaterRows::SetAside);
        for (at, name) in set_aside.clone().enumerate() {
            let later = format!(
                "delete from {} where chain = {} and block_number > {}",
                schemas.table(name),
                literal(&schemas.chain),
                span.last
            );
            script.push(format!(
                "create temp table squid_later_{at} as with later as ({later} returning *) select \
                 * from later"
            ));
        }
        self.mapper.push(script, input);
        for (at, name) in set_aside.enumerate() {
            script.push(format!(
                "insert into {} select * from squid_later_{at}",
                schemas.table(name)
            ));
            script.push(format!("drop table squid_later_{at}"));
        }
    }

    /// For after `from`.
    pub(super) fn rows_of(self, table: &Table, span: Span) -> String {
        let (schemas, after) = (self.mapper.schemas, or_start(span.after));
        format!(
            "{} where chain = {} and block_number > {after} and block_number <= {}",
            schemas.table(&table.name),
            literal(&schemas.chain),
            span.last
        )
    }

    /// The rows of each batched table.
    pub async fn counts(self, connection: &mut PgConnection, span: Span) -> Result<Vec<i64>> {
        let mut script = Script::default();
        for table in self.mapper.batched() {
            script.push_as(
                Origin::Question,
                &format!("select count(*) from {}", self.rows_of(table, span)),
            );
        }
        Ok(script.run(connection).await?.iter().map(|row| row.get(0)).collect())
    }

    /// The first blocks of the span that have rows, as far as no table has more than about `rows`
    /// in them.
    pub async fn first_blocks(
        self,
        connection: &mut PgConnection,
        span: Span,
        rows: usize,
    ) -> Result<Vec<u64>> {
        let mut script = Script::default();
        // With no statistics yet, the planner would sort a whole span to find its first rows.
        script.push("set enable_sort = off");
        for table in self.mapper.batched() {
            let first = format!(
                "select block_number from {} order by 1 limit {rows}",
                self.rows_of(table, span)
            );
            script.push_as(
                Origin::Question,
                &format!(
                    "select coalesce(array_agg(distinct block_number), '{{}}')::text, count(*) = \
                     {rows} from ({first}) first"
                ),
            );
        }
        script.push("reset enable_sort");
        let (mut blocks, mut last) = (vec![], span.last);
        for row in script.run(connection).await? {
            let own = row
                .get::<&str, _>(0)
                .split(['{', ',', '}'])
                .filter_map(|number| number.parse().ok())
                .collect_vec();
            last = own.last().filter(|_| row.get(1)).map_or(last, |&own: &u64| own.min(last));
            blocks.extend(own);
        }
        Ok(blocks.into_iter().filter(|&block| block <= last).sorted().dedup().collect())
    }
}
