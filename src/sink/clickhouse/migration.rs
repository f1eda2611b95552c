//! Brings a database from what it was built from to what the manifest says. The state changes
//! first. The DDL after it only adds, and whatever of it is left undone shows in the catalog.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use tracing::info;

use super::{
    client::{BRIEF, Client, cell},
    ddl::{Catalog, FINAL, Layout, MANIFESTS, STATE, TIP},
    journal::Journal,
    state::State,
    text::{ident, literal},
};
use crate::sink::{
    Definition, Risk, Step,
    format::{self, Stored},
    holdings::{Difference, Holdings},
    step::check_risk,
};

/// A database as it was found.
struct Survey<'a> {
    journal: &'a Journal,
    wanted: &'a Definition,
    state: State,
    holdings: Holdings,
    catalog: Catalog,
}

pub async fn holdings(client: &Client, state: &State) -> Result<Holdings> {
    let Some(id) = state.manifest else { return Ok(Holdings::default()) };
    let table = client.table(MANIFESTS);
    let row =
        client.rows(&format!("select holdings from {table} where id = {id}"), BRIEF).await?.pop();
    let row = row.with_context(|| format!("{table} has lost a row: restore it from a backup"))?;
    Ok(serde_json::from_str::<format::Holdings>(&cell::<String>(&row, 0)?)?.live())
}

pub async fn steps(journal: &Journal, wanted: &Definition) -> Result<Vec<Step>> {
    let survey = Survey::new(journal, wanted).await?;
    let mut steps =
        [survey.setup().await?, survey.shapes()?, survey.rows(&survey.state)?.0].concat();
    if steps.is_empty() && survey.holdings.definition != *wanted {
        let words =
            "record the manifest, which changes no stored row; running processes must start again";
        steps.push(safe(words.into(), vec![]));
    }
    steps.extend(survey.state.gap().map(|gap| {
        let (from, last) = (gap.from, gap.last);
        safe(
            format!("let `squid process` fetch what is still missing from block {from} to {last}"),
            vec![],
        )
    }));
    Ok(steps)
}

/// Takes all steps, or none if one is riskier than `allowed`.
pub async fn migrate(journal: &Journal, wanted: &Definition, allowed: Risk) -> Result<()> {
    loop {
        let survey = Survey::new(journal, wanted).await?;
        let (setup, shapes) = (survey.setup().await?, survey.shapes()?);
        run(&journal.client, &setup).await?;
        let Some(steps) = survey.record(allowed).await? else { continue };
        run(&journal.client, &shapes).await?;
        if allowed == Risk::Safe && survey.state.reach().is_some() {
            shapes.iter().chain(&steps).for_each(|step| info!("migrating: {}", step.words));
        }
        return Ok(());
    }
}

async fn run(client: &Client, steps: &[Step]) -> Result<()> {
    for sql in steps.iter().flat_map(|step| &step.sql) {
        client.run(sql).await?;
    }
    Ok(())
}

fn safe(words: String, sql: Vec<String>) -> Step {
    Step { words, sql, risk: Risk::Safe }
}

impl<'a> Survey<'a> {
    async fn new(journal: &'a Journal, wanted: &'a Definition) -> Result<Self> {
        loop {
            let (state, catalog) = (journal.look().await?, journal.client.catalog().await?);
            // Otherwise the catalog may hold tables of a migration that the state lacks.
            if journal.look().await?.manifest != state.manifest {
                continue;
            }
            let holdings = holdings(&journal.client, &state).await?;
            let (chain, kind) = (&journal.chain, &holdings.definition.kind);
            ensure!(
                state.reach().is_none() || *kind == wanted.kind,
                "chain {chain} is stored as {kind}, not {}: choose another `clickhouse.database`",
                wanted.kind
            );
            return Ok(Self { journal, wanted, state, holdings, catalog });
        }
    }

    async fn setup(&self) -> Result<Vec<Step>> {
        let client = &self.journal.client;
        let (database, ours) = (&client.settings.database, client.in_database());
        if self.catalog.contains_key(STATE) {
            let select = format!(
                "select 1 from system.tables where {ours} and name = '{STATE}' and engine not \
                 like 'Shared%' and startsWith(engine, 'Replicated') != {}",
                client.settings.cluster.is_some()
            );
            ensure!(
                client.rows(&select, BRIEF).await?.is_empty(),
                "database {database} was made with another `clickhouse.cluster`: change that \
                 back, or choose another `clickhouse.database`"
            );
            return Ok(vec![]);
        }
        if let Some(cluster) = &client.settings.cluster {
            let name = literal(cluster);
            let select =
                format!("select distinct shard_num from system.clusters where cluster = {name}");
            let shards = client.rows(&select, BRIEF).await?.len();
            ensure!(
                shards == 1,
                "{} has {shards} shards in cluster {cluster}: name a cluster of one shard in \
                 `clickhouse.cluster`",
                client.describe()
            );
        }
        // A user may have a database, and no right to make one.
        let select = format!("select 1 from system.databases where name = {}", literal(database));
        let is_new = client.rows(&select, BRIEF).await?.is_empty();
        let sql =
            is_new.then(|| client.database_creation()).into_iter().chain(client.state_creation());
        Ok(vec![safe(format!("keep the chain's position in database {database}"), sql.collect())])
    }

    /// The DDL that gives each table its columns.
    fn shapes(&self) -> Result<Vec<Step>> {
        let (client, mut steps) = (&self.journal.client, vec![]);
        for (table, types) in self.wanted.tables.iter().zip(&self.wanted.column_types) {
            let (layout, name) = (Layout { table, types }, &table.name);
            let stored = [FINAL, TIP].map(|prefix| format!("{prefix}{name}"));
            self.check_fit(layout, &stored)?;
            let creations = [
                client.final_creation(&stored[0], layout),
                client.tip_creation(&stored[1], layout),
            ];
            let (mut sql, mut added) = (vec![], vec![]);
            for (name, creation) in stored.iter().zip(creations) {
                let Some(existing) = self.catalog.get(name) else {
                    sql.push(creation);
                    continue;
                };
                let is_new = |column: &String| existing.iter().all(|(own, _)| own != column);
                for (column, ty) in layout.columns().filter(|(column, _)| is_new(column)) {
                    let (table, quoted) = (client.everywhere(name), ident(column));
                    sql.push(format!("alter table {table} add column if not exists {quoted} {ty}"));
                    added.push(column.clone());
                }
            }
            let shown = self.catalog.get(name).into_iter().flatten().skip(1);
            let words = match added.iter().unique().join(", ") {
                added if !added.is_empty() => format!("add {added} to table {name}"),
                _ if !sql.is_empty() => format!("create table {name}"),
                _ if shown.map(|(name, ty)| (name, ty)).eq(layout.columns()) => continue,
                _ => format!("show the manifest's columns in {name}"),
            };
            sql.push(client.view_creation(&self.journal.chain, table));
            steps.push(safe(words, sql));
        }
        Ok(steps)
    }

    /// Refuses to use or replace what holds something else.
    fn check_fit(&self, layout: Layout<'_>, stored: &[String; 2]) -> Result<()> {
        let (table, client) = (layout.table, &self.journal.client);
        let Some(held) = self.holdings.tables().find(|held| held.name == table.name) else {
            let mut names = stored.iter().chain([&table.name]);
            if let Some(name) = names.find(|name| self.catalog.contains_key(*name)) {
                bail!(
                    "{} exists, and this chain did not make it: drop it, give the table another \
                     name, or choose another `clickhouse.database`",
                    client.table(name)
                );
            }
            return Ok(());
        };
        let mut existing = stored.iter().filter_map(|name| self.catalog.get(name)).flatten();
        let other = existing.find_map(|(name, ty)| {
            let is_retyped = layout.columns().any(|(own, wanted)| own == name && wanted != ty);
            let retyped = is_retyped.then(|| format!("`{name}` as {ty}"));
            (held.meaning != table.meaning).then(|| held.meaning.to_string()).or(retyped)
        });
        let Some(other) = other else { return Ok(()) };
        bail!(
            "table {} holds {other}, which cannot become what the manifest says. Give the table \
             another name, or delete its rows with `drop table {}` in `squid sql`",
            table.name,
            stored.iter().map(|name| ident(name)).join(", ")
        )
    }

    /// What changes in the rows, and the tables that are filled anew for it.
    fn rows(&self, state: &State) -> Result<(Vec<Step>, BTreeSet<String>)> {
        let Some(height) = state.reach() else { return Ok(Default::default()) };
        let (wanted, mut held) = (self.wanted, self.holdings.clone());
        let is_gone = |name: &String| {
            [FINAL, TIP].iter().any(|prefix| !self.catalog.contains_key(&format!("{prefix}{name}")))
        };
        // With nothing stored at the time of the survey, another process may still be making them.
        let gone =
            self.holdings.tables().filter(|it| is_gone(&it.name) && self.state.reach().is_some());
        gone.for_each(|table| held.forget(table));
        let Difference { excess, missing, .. } = held.compare(wanted, height);
        let (mut steps, mut refilled) = (self.retirements(&held), BTreeSet::new());
        for table in &wanted.tables {
            let (words, risk) = if excess.iter().any(|excess| excess.is_in(table)) {
                (", without the rows that the manifest no longer selects", Risk::Lossy)
            } else if missing
                .iter()
                .any(|part| part.fills(table) || (part.table.is_none() && table.is_raw()))
            {
                ("", Risk::Safe)
            } else {
                continue;
            };
            let name = &table.name;
            let words =
                format!("let `squid process` fetch all of {name} up to block {height}{words}");
            steps.push(Step { words, sql: vec![], risk });
            refilled.insert(name.clone());
        }
        if !refilled.is_empty() {
            ensure!(
                state.islands().next().is_none()
                    && state.pending.iter().all(|it| it.span.from <= state.settled()),
                "shards have left chain {} with missing blocks: finish them with the earlier \
                 manifest, and migrate then",
                state.chain
            );
            let misfits = wanted.tables.iter().filter(|table| table.holds_misfits());
            refilled.extend(misfits.map(|table| table.name.clone()));
        }
        Ok((steps, refilled))
    }

    fn retirements(&self, held: &Holdings) -> Vec<Step> {
        let step = |table: &crate::model::table::Table| {
            let name = &table.name;
            let words = match self.wanted.tables.iter().find(|wanted| wanted.name == *name) {
                None => format!("stop filling table {name}, which stays"),
                Some(wanted) => {
                    let names = table.columns.iter().map(|column| &column.name);
                    let left = names.filter(|name| wanted.column(name).is_none()).join(", ");
                    (!left.is_empty())
                        .then(|| format!("stop filling and showing {left} in {name}"))?
                }
            };
            let is_optional = self.wanted.optional_tables.contains(name);
            Some(Step {
                words,
                sql: vec![],
                risk: if is_optional { Risk::Safe } else { Risk::Deliberate },
            })
        };
        held.definition.tables.iter().filter_map(step).collect()
    }

    /// Commits the manifest, and ends all leases. `None` if another migration has come between.
    async fn record(&self, allowed: Risk) -> Result<Option<Vec<Step>>> {
        let (client, wanted, chain) = (&self.journal.client, self.wanted, &self.journal.chain);
        let steps = self.rows(&self.state)?.0;
        if self.holdings.definition == *wanted && steps.is_empty() {
            return Ok(Some(steps));
        }
        let is_superseded = self.holdings.superseded.as_ref() == Some(wanted);
        check_risk(chain, &steps, allowed, is_superseded)?;
        let (mut holdings, id) = (self.holdings.clone(), fastrand::u64(..));
        holdings.retire(wanted, vec![]);
        let earlier = std::mem::replace(&mut holdings.definition, wanted.clone());
        if allowed > Risk::Safe && self.state.manifest.is_some() {
            holdings.superseded = Some(earlier).filter(|earlier| earlier != wanted);
        }
        let text = serde_json::to_string(&format::Holdings::of(&holdings))?;
        let row = serde_json::json!({"id": id, "holdings": text}).to_string();
        let insert = format!("insert into {} format JSONEachRow", client.table(MANIFESTS));
        client.insert((&insert, &id.to_string()), vec![row.into()], BRIEF).await?;
        let recorded = self.journal.update(|state| {
            if state.manifest != self.state.manifest {
                return Ok(None);
            }
            // A writer may have gone on since the survey.
            let (steps, refilled) = self.rows(state)?;
            check_risk(chain, &steps, allowed, false)?;
            state.manifest = Some(id);
            state.leases.clear();
            if !refilled.is_empty() || state.refill.is_some() {
                state
                    .refill
                    .iter_mut()
                    .for_each(|it| it.tables.retain(|name| wanted.has_table(name)));
                state.start_refill(id, refilled);
                state.unwind(None);
            }
            Ok(Some(steps))
        });
        recorded.await
    }
}
