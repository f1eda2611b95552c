//! From a chain's stored state to the blocks that it needs next.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sqlx::{Connection, PgConnection};
use tracing::{info, warn};

use super::{announced, forks, stored_rows, transaction::Committer, widening};
use crate::{
    chain::plan_for_gaps,
    model::BlockRange,
    sink::{
        Demand, Mandate, Resumption,
        postgres::{
            Database, State,
            connection::sql::run,
            mapping::{handling::HANDLED_BATCH_BYTES, mapper::Mapper},
        },
    },
};

const BATCH_BYTES: usize = 6 << 20;
/// For a Postgres that is further away than this, where a batch's round trips count.
const DISTANT_BATCH_BYTES: usize = 16 << 20;
const NEAR: Duration = Duration::from_millis(1);
/// For where each batch has a high price: a mapping pays for each row that it changes, and each
/// table for a `COPY`.
const LARGE_BATCH_BYTES: usize = 36 << 20;
const FEW_TABLES: usize = 12;
/// For mappings that loop, and for gaps, because the tip waits while one is written.
const SMALL_BATCH_BYTES: usize = 1 << 20;

impl Committer {
    pub async fn resume(&mut self, database: &Database, mandate: &Mandate) -> Result<Resumption> {
        let gap = loop {
            self.reload(mandate).await?;
            match gap_demand(&mut self.connection, database, &self.state, mandate).await? {
                None if !self.state.holdings.gaps.is_empty() => self.end_gaps().await?,
                gap => break gap,
            }
        };
        self.round_trip = round_trip(&mut self.connection).await?;
        let state = &self.state;
        let tip = tip_demand(&mut self.connection, state, mandate, self.round_trip).await?;
        let is_fresh = state.height.is_none() && state.identity.block.is_none();
        Ok(Resumption {
            position: state.position(),
            identity: state.identity.clone(),
            is_fresh,
            tip,
            gap,
        })
    }

    async fn reload(&mut self, Mandate { plan, definition, .. }: &Mandate) -> Result<()> {
        run(&mut self.connection, "discard temp").await?;
        let state = State::load(&mut self.connection, &self.state.schemas).await?;
        let mut state = state.context("the chain's state has been dropped: start squid again")?;
        ensure!(
            state.holdings.definition == **definition,
            "chain {} has been migrated to another manifest, so this process stores nothing more: \
             start it with the new one",
            state.schemas.chain
        );
        state.widened = widening::widened(&mut self.connection, &state).await?;
        state.last_withdrawn =
            forks::last_withdrawn(&mut self.connection, &state, plan.range.to).await?;
        Mapper::of(&state).prepare(&mut self.connection).await?;
        self.state = state;
        Ok(())
    }
}

/// The shorter of two, because one may meet a busy moment.
async fn round_trip(connection: &mut PgConnection) -> Result<Duration> {
    let mut shortest = Duration::MAX;
    for _ in 0..2 {
        let started = Instant::now();
        connection.ping().await?;
        shortest = shortest.min(started.elapsed());
    }
    Ok(shortest)
}

async fn tip_demand(
    connection: &mut PgConnection,
    state: &State,
    Mandate { plan, definition, .. }: &Mandate,
    round_trip: Duration,
) -> Result<Option<Demand>> {
    let (height, after_mark) = (state.height, state.finalized_height.map(|mark| mark + 1));
    if let Some((height, to)) = height.zip(plan.range.to).filter(|(height, to)| height > to) {
        warn!(
            "blocks up to {height} are stored, past `range.to`: `squid rollback --to {to}` drops \
             them"
        );
    }
    if after_mark.is_some_and(|next| next > plan.range.last()) {
        return Ok(None);
    }
    match height {
        Some(height) => info!("resuming chain {} after block {height}", plan.chain),
        None => info!("starting chain {} at block {}", plan.chain, plan.range.from),
    }
    let batch_bytes = match &**definition {
        definition if definition.may_repeat_updates() => SMALL_BATCH_BYTES,
        definition if definition.handlers.is_some() => HANDLED_BATCH_BYTES,
        definition if definition.has_code() || definition.tables.len() > FEW_TABLES => {
            LARGE_BATCH_BYTES
        }
        _ if round_trip > NEAR => DISTANT_BATCH_BYTES,
        _ => BATCH_BYTES,
    };
    Ok(Some(Demand {
        range: BlockRange { from: after_mark.unwrap_or(plan.range.from), to: plan.range.to },
        finalized: state.finalized.clone(),
        unfinalized: state.unfinalized(connection).await?,
        announcements: announced::load(connection, &state.schemas, plan, height, height).await?,
        store_from: after_mark.unwrap_or(0),
        foresees: definition.handlers.is_some(),
        ..Demand::new(plan.clone(), batch_bytes)
    }))
}

async fn gap_demand(
    connection: &mut PgConnection,
    database: &Database,
    state: &State,
    mandate: &Mandate,
) -> Result<Option<Demand>> {
    let Some(plan) = plan_for_gaps(&mandate.plan, &state.due_gaps()) else { return Ok(None) };
    let range = plan.range;
    info!("fetching what the tables lack from block {} to {}", range.from, range.last());
    let announcements =
        announced::load(connection, &state.schemas, &plan, range.to, range.from.checked_sub(1))
            .await?;
    let mut demand = Demand { announcements, ..Demand::new(plan.into(), SMALL_BATCH_BYTES) };
    if !demand.plan.reads.is_empty() {
        demand.finalized.clone_from(&state.finalized);
        demand.stored =
            Some(stored_rows::stream(database.clone(), state.schemas.clone(), demand.plan.clone()));
    }
    Ok(Some(demand))
}
