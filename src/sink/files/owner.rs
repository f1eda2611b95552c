//! One folder, one chain, one manifest: files cannot be migrated, so what filled them is kept
//! beside them.

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use object_store::{ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};

use super::{FileFormat, Folder};
use crate::{
    chain::{Coverage, Plan},
    model::table::Table,
    sink::format::{self, Stored},
};

/// Spark, Trino and Hive skip names that start with an underscore.
const OWNER: &str = "_squid/owner.json";
/// The checks that have held on a chain with no preset, by name.
const CHECKS: &str = "_squid/checks.json";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Owner {
    format: u32,
    chain: String,
    /// As the files' extension.
    file_format: String,
    tables: Vec<format::Table>,
    coverage: Vec<format::Coverage>,
}

impl Owner {
    /// The first way in which the folder is not what `ours` would write. The manifest's order makes
    /// no difference.
    fn difference(self, ours: Self, optional: &[String]) -> Option<String> {
        if self.file_format != ours.file_format {
            return Some(format!("it holds {} files", self.file_format));
        }
        let [held, wanted] = [self.tables, ours.tables].map(|tables| {
            let mut tables = tables.live();
            tables.retain(|table| !optional.contains(&table.name));
            // Each file has a schema of its own, so a column may come to take nulls.
            tables
                .iter_mut()
                .flat_map(|table| &mut table.columns)
                .for_each(|column| column.nullable = true);
            tables
        });
        let names = |tables: &[Table]| tables.iter().map(|table| &table.name).sorted().join(", ");
        if names(&held) != names(&wanted) {
            return Some(format!("its tables are {}", names(&held)));
        }
        if let Some(table) = held.iter().find(|table| !wanted.contains(table)) {
            let columns = table.columns.iter().map(|column| &column.name).join(", ");
            return Some(format!("its `{}` holds {}, as {columns}", table.name, table.meaning));
        }
        let [held, wanted] = [self.coverage, ours.coverage].map(Stored::live);
        let is_optional =
            |part: &&Coverage| part.table.as_ref().is_some_and(|table| optional.contains(table));
        let part = held
            .iter()
            .chain(&wanted)
            .filter(|part| !is_optional(part))
            .find(|part| held.contains(part) != wanted.contains(part))?;
        Some(format!(
            "its `{}` has another range, address or filter",
            part.tables.first().unwrap_or(&part.list)
        ))
    }
}

impl Folder {
    /// Takes an unused folder for the plan, or checks that it is the plan's.
    pub async fn claim(&self, plan: &Plan, file_format: FileFormat) -> Result<()> {
        let ours = Owner {
            format: FORMAT,
            chain: plan.chain.clone(),
            file_format: file_format.extension().into(),
            tables: Stored::of(&plan.tables),
            coverage: Stored::of(&Coverage::of(plan)),
        };
        let location = &self.location;
        // In this order, because another shard may be starting too.
        let has_chunks = !self.chunk_folders().await?.is_empty();
        if self.read::<Owner>(OWNER).await?.is_none() {
            if has_chunks {
                bail!(
                    "{location} holds chunks that squid did not write: choose another `files.dest`"
                );
            }
            let content = serde_json::to_vec_pretty(&ours)?;
            match self.store.put_opts(&OWNER.into(), content.into(), PutMode::Create.into()).await {
                Ok(_) | Err(object_store::Error::AlreadyExists { .. }) => {}
                Err(error) => {
                    return Err(error).with_context(|| format!("cannot write to {location}"));
                }
            }
        }
        let owner: Owner = self.read(OWNER).await?.context("its owner file has vanished")?;
        if owner.format > FORMAT {
            bail!("{location} has format {}, from a later squid: upgrade this one", owner.format);
        }
        self.check_chain(&plan.chain).await?;
        if let Some(difference) = owner.difference(ours, &plan.optional_tables) {
            bail!(
                "{location} belongs to another manifest of chain {}: {difference}. Files cannot \
                 be migrated: change the manifest back, or choose another `files.dest`",
                plan.chain,
            );
        }
        Ok(())
    }

    pub async fn coverage(&self) -> Result<Vec<Coverage>> {
        Ok(self.read::<Owner>(OWNER).await?.map(|owner| owner.coverage.live()).unwrap_or_default())
    }

    pub async fn checks(&self) -> Result<Vec<String>> {
        Ok(self.read(CHECKS).await?.unwrap_or_default())
    }

    pub async fn write_checks(&self, names: &[String]) -> Result<()> {
        let written = self.store.put(&CHECKS.into(), serde_json::to_vec(names)?.into()).await;
        written.map(drop).with_context(|| format!("cannot write to {}", self.location))
    }

    pub async fn check_chain(&self, chain: &str) -> Result<()> {
        match self.read::<Owner>(OWNER).await? {
            Some(owner) if owner.chain != chain => {
                bail!(
                    "{} belongs to chain {}: choose another `files.dest`",
                    self.location,
                    owner.chain
                )
            }
            _ => Ok(()),
        }
    }
}
