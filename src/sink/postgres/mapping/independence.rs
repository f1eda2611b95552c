//! Checks the one rule of mappings: the same blocks, run as one batch and as several, must write
//! the same rows.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use sqlx::{PgConnection, Row};
use tokio::time::Instant;

use super::{
    blame::MappingFailure,
    replay::{Replay, Span},
    script::{Origin, Script},
};
use crate::{
    model::mapping::Statement,
    sink::{
        describe,
        postgres::{
            connection::sql::{literal, qualified, query, run},
            ddl::long_values,
        },
    },
    support::json::excerpt,
};

const SAMPLE_ROWS: usize = 600;
const MOST_PARTS: usize = 6;
/// A check is followed by this many times as long without one, so that checks take under 3% of the
/// time.
const REST: u32 = 40;
const SHORTEST_REST: Duration = Duration::from_secs(2);
const RULE: &str = "A result may not depend on where batches end, nor a handler keep state in \
                    variables: see docs/mappings.md";

/// By entity and id: the row before and after, as JSON.
type Changed = BTreeMap<(String, String), [Option<String>; 2]>;

/// When to check. The first is due at once.
pub struct Schedule(Instant);

impl Default for Schedule {
    fn default() -> Self {
        Self(Instant::now())
    }
}

impl Schedule {
    pub fn is_due(&self) -> bool {
        self.0 <= Instant::now()
    }

    /// Checks the start of the span inside the open transaction, and leaves no trace. A span with
    /// one block leaves it due. `started` is when the work that only the check needs began.
    pub async fn check(
        &mut self,
        connection: &mut PgConnection,
        replay: Replay<'_>,
        span: Span,
        started: Instant,
    ) -> Result<()> {
        let mut blocks = replay.first_blocks(connection, span, SAMPLE_ROWS).await?;
        if let [only] = blocks[..] {
            // One block may be larger than the sample.
            blocks.extend(
                replay.first_blocks(connection, Span { after: Some(only), ..span }, 1).await?,
            );
        }
        if blocks.len() > 1 {
            check(connection, replay, span.after, &blocks).await?;
            let sharers = chains_at_the_tip(connection, replay).await?.max(1);
            self.0 = Instant::now() + (started.elapsed() * REST * sharers).max(SHORTEST_REST);
        }
        Ok(())
    }
}

/// They wait for one another's checks, and so share the time for them.
async fn chains_at_the_tip(connection: &mut PgConnection, replay: Replay<'_>) -> Result<u32> {
    let steps = qualified(replay.mapper.entity_schema, "squid_undo_steps");
    let select = query(format!("select count(distinct state_schema) from {steps}"));
    Ok(select.persistent(false).fetch_one(connection).await?.try_get::<i64, _>(0)? as u32)
}

async fn check(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    after: Option<u64>,
    blocks: &[u64],
) -> Result<()> {
    let (first, last) = (blocks[0], blocks[blocks.len() - 1]);
    let cuts = (0..MOST_PARTS)
        .map(|part| blocks[part * (blocks.len() - 1) / (MOST_PARTS - 1)])
        .dedup()
        .collect_vec();
    let whole = changed_by(connection, replay, after, &[last]).await?;
    let chain = &replay.mapper.schemas.chain;
    let split = changed_by(connection, replay, after, &cuts).await.map_err(|error| {
        failed_when(
            error,
            &format!(
                "blocks {first} to {last} of chain {chain} come as several batches, and not as one"
            ),
        )
    })?;
    let Some(((entity, id), column, [one, other])) =
        first_difference(connection, &whole, &split).await?
    else {
        return Ok(());
    };
    let (file, Statement { line, .. }) = replay.mapper.suspect(&entity);
    bail!(
        "{file}:{line}: blocks {first} to {last} of chain {chain} leave the row {} of entity \
         {entity} with {column}{} as one batch, and {} as several. {RULE}",
        excerpt(&literal(&id)),
        excerpt(&one),
        excerpt(&other),
    )
}

/// Explains the failure of a mapping that passed in other batches. One that an index's long form
/// may mend is no fault of the mapping's.
pub fn failed_when(error: anyhow::Error, circumstance: &str) -> anyhow::Error {
    match MappingFailure::is(&error) && !long_values::may_mend(&error) {
        true => anyhow!("{}, when {circumstance}. {RULE}", describe(&error)),
        false => error,
    }
}

/// What batches that end at these blocks write.
async fn changed_by(
    connection: &mut PgConnection,
    replay: Replay<'_>,
    after: Option<u64>,
    ends: &[u64],
) -> Result<Changed> {
    let (mapper, mut script) = (replay.mapper, Script::default());
    let own = |name| qualified(mapper.entity_schema, name);
    script.push("savepoint squid_check");
    script.push("set local squid.track = true");
    script.push(format!(
        "select set_config('squid.since', nextval({})::text, true)",
        literal(&own("squid_undo_id_seq"))
    ));
    let afters = [after].into_iter().chain(ends.iter().copied().map(Some));
    afters
        .zip(ends)
        .for_each(|(after, &last)| replay.as_trial().push(&mut script, Span { after, last }));
    script.push_as(
        Origin::Question,
        &format!(
            "select * from {}(current_setting('squid.since')::bigint)",
            own("squid_changed_since")
        ),
    );
    let rows = script.run(connection).await;
    // If the connection is lost, the first error says more.
    let undone = run(connection, "rollback to squid_check; release squid_check").await;
    let changed =
        rows?.iter().map(|row| ((row.get(0), row.get(1)), [row.get(2), row.get(3)])).collect();
    Ok(undone.map(|()| changed)?)
}

/// The row, its column with a space or nothing, and both values. Postgres judges, because 1.0 and
/// 1.00 are one number.
async fn first_difference(
    connection: &mut PgConnection,
    whole: &Changed,
    split: &Changed,
) -> Result<Option<((String, String), String, [String; 2])>> {
    let outcome = |own: &Changed, other: &Changed, key| {
        own.get(key).map_or_else(|| other[key][0].clone(), |[_, now]| now.clone())
    };
    let pairs = whole
        .keys()
        .merge(split.keys())
        .dedup()
        .map(|key| (key, outcome(whole, split, key), outcome(split, whole, key)));
    let (keys, ones, others): (Vec<_>, Vec<_>, Vec<_>) =
        pairs.filter(|(_, one, other)| one != other).multiunzip();
    if keys.is_empty() {
        return Ok(None);
    }
    let select = "select at, coalesce(name || ' = ', ''), coalesce(one -> name, one)::text, \
                  coalesce(other -> name, other)::text
        from unnest($1::text[]::jsonb[], $2::text[]::jsonb[]) with ordinality as pair (one, other, \
                  at)
        left join lateral (select name from jsonb_object_keys(one) name where one -> name <> other \
                  -> name limit 1) differing on true
        where one is distinct from other limit 1";
    let found = query(select).bind(ones).bind(others).fetch_optional(connection).await?;
    Ok(found.map(|row| {
        let value = |at| row.get::<Option<String>, _>(at).unwrap_or("no row".into());
        (keys[row.get::<i64, _>(0) as usize - 1].clone(), row.get(1), [value(2), value(3)])
    }))
}
