//! Where rows go: the database, a chain's schemas, indexes and mappings, or its files.

use std::{path::Path, time::Duration};

use itertools::Itertools;

use super::{
    error::{ManifestError, Result},
    place::{OrAt, Place},
    root::{Chain, Manifest},
    sdk_variables,
    spec::Root,
    values::choose,
};
use crate::{
    chain::Plan,
    model::{
        entities::Schema,
        mapping::{Mapping, Statement},
        table::{Index, Table, check_name},
    },
    sink::{
        Definition, Destination, clickhouse,
        files::{FileSettings, Location},
        postgres::{ChainSchemas, DatabaseSettings, Server, sql::literal},
    },
};

impl Manifest {
    pub fn database(&self) -> Result<DatabaseSettings> {
        let place = self.root().key("database");
        let spec = self.root().read_part::<Root>(&["database"], &[])?.database;
        let server = match spec.url.or_else(|| sdk_variables::database_url(&self.0.variables)) {
            Some(url) => Server::external(&url).or_at(&place.key("url"))?,
            None => self.embedded().ok_or(
                "there is no database, and SQUID_NO_EMBEDDED rules out the embedded one: give a URL here or in DB_URL",
            ).or_at(&place.key("url"))?,
        };
        Ok(DatabaseSettings { server, isolation: spec.isolation_level.unwrap_or_default() })
    }

    /// `None` where it is ruled out.
    pub fn embedded(&self) -> Option<Server> {
        let is_allowed = self.0.variables.get("SQUID_NO_EMBEDDED").is_none();
        is_allowed.then(|| Server::Embedded(self.0.folder.join(".squid")))
    }

    /// Where a chain's tables are or, with no name, those of the lone chain or the shared ones.
    pub fn schema_of(&self, chain: Option<&str>) -> Result<String> {
        match self.chains(chain)?.as_slice() {
            [chain] => chain.schema(),
            _ => self.shared_schema(),
        }
    }

    /// The schema of the chains that have none of their own.
    fn shared_schema(&self) -> Result<String> {
        let place = self.root().key("database").key("schema");
        let named = place
            .read::<Option<String>>()?
            .or_else(|| self.0.variables.get("DB_SCHEMA").map(String::from));
        schema_name(named.unwrap_or_else(|| "public".into()), &place)
    }

    pub fn entities(&self) -> Result<Option<Schema>> {
        if self.root().read_part::<Root>(&["entities"], &[])?.entities.is_none() {
            return Ok(None);
        }
        let (file, text) = self.root().key("entities").file()?;
        let path = self.0.folder.join(file);
        Schema::parse(&text).map(|schema| Some(self.as_served(schema))).map_err(|faults| {
            let each = faults.iter().map(|it| ManifestError::at(&path, Some(it.line), &it.message));
            each.exactly_one().unwrap_or_else(|mut all| {
                ManifestError::about(
                    &path,
                    format!("has {} mistakes:\n{}", faults.len(), all.join("\n")),
                )
            })
        })
    }
}

impl Chain<'_> {
    pub fn destination(&self) -> Result<Destination> {
        if let Some(settings) = self.clickhouse()? {
            return Ok(Destination::ClickHouse(settings));
        }
        let Some(spec) = self.part(&["files"])?.files else {
            return self.schemas().map(Destination::Postgres);
        };
        self.place
            .forbid(&["mappings"], "mappings need Postgres, and this chain writes `files`")?;
        self.place.forbid(
            &["schema", "stateSchema", "indexes", "api", "handlers"],
            "this needs Postgres, and this chain writes `files`",
        )?;
        let place = self.place.key("files");
        let megabytes = spec.chunk_size_mb.unwrap_or(64.0);
        if !(0.001..=2048.0).contains(&megabytes) {
            return Err(place.key("chunkSizeMb").error("this is out of range: use 0.001 to 2048"));
        }
        let variables = self.manifest.0.variables.with_prefix("AWS_");
        Ok(Destination::Files(FileSettings {
            location: Location::parse(spec.dest.trim(), &self.manifest.0.folder, variables)
                .or_at(&place.key("dest"))?,
            format: spec.format.unwrap_or_default(),
            chunk_bytes: (megabytes * f64::from(1 << 20)) as usize,
            chunk_age: Duration::from_secs(spec.chunk_seconds.unwrap_or(600).into()),
        }))
    }

    fn schemas(&self) -> Result<ChainSchemas> {
        let state_schema = self.state_schema()?;
        // A chain whose own variables are unset is checked by the database instead.
        let others = self
            .manifest
            .root()
            .key("chains")
            .keys()
            .filter_map(|name| self.manifest.chain(Some(name)).ok());
        let mut rivals = others.filter(|other| other.name != self.name && other.writes_postgres());
        if let Some(rival) =
            rivals.find(|other| other.state_schema().is_ok_and(|theirs| theirs == state_schema))
        {
            let message = format!(
                "chain {} keeps its position in `{state_schema}` too: give each its own \
                 `stateSchema`",
                rival.name
            );
            return Err(self.place.key("stateSchema").error(message));
        }
        Ok(ChainSchemas { chain: self.name.into(), schema: self.schema()?, state_schema })
    }

    fn schema(&self) -> Result<String> {
        match self.part(&["schema"])?.schema {
            Some(own) => schema_name(own, &self.place.key("schema")),
            None => self.manifest.shared_schema(),
        }
    }

    /// Chains that fill one table must agree on what it is.
    pub fn check_sharing(
        &self,
        definition: &Definition,
        chain: &str,
        other: &Definition,
    ) -> Result<()> {
        let mut pairs = definition.tables.iter().cartesian_product(&other.tables);
        match pairs
            .find(|(ours, theirs)| ours.name == theirs.name && ours.meaning != theirs.meaning)
        {
            Some((ours, theirs)) if other.schema == definition.schema => {
                Err(self.place.error(format!(
                    "`{}` holds {} for chain {chain}, so it cannot hold {}: rename one",
                    ours.name, theirs.meaning, ours.meaning
                )))
            }
            _ => Ok(()),
        }
    }

    fn state_schema(&self) -> Result<String> {
        let name = self
            .part(&["stateSchema"])?
            .state_schema
            .unwrap_or_else(|| format!("{}_processor", self.name));
        schema_name(name, &self.place.key("stateSchema"))
    }

    /// Everything that decides what the sink holds for this chain.
    pub fn definition(&self, plan: &Plan) -> Result<Definition> {
        if self.place.key("files").is_map() {
            return Ok(Definition::new(plan, String::new(), vec![], vec![], None));
        }
        if self.place.key("clickhouse").is_map() {
            // Its tables are shared with no other chain.
            let schema = format!("clickhouse {}", self.name);
            let definition = Definition::new(plan, schema, vec![], vec![], None);
            return Ok(Definition { column_types: clickhouse::column_types(plan), ..definition });
        }
        let entities = self.manifest.entities()?.map(|schema| schema.tables());
        if let Some(taken) = entities
            .iter()
            .flatten()
            .find(|entity| plan.tables.iter().any(|table| table.name == entity.name))
        {
            let message = format!(
                "an entity and chain {} both have a table `{}`: rename one",
                self.name, taken.name
            );
            return Err(self.manifest.root().key("entities").error(message));
        }
        let (list, mut mappings) = (self.place.key("mappings"), self.mappings()?);
        if !mappings.is_empty() {
            mappings.splice(..0, self.constants()?);
        }
        if !mappings.is_empty() && entities.is_none() {
            return Err(list.error(
                "mappings fill entities, and the manifest has none: add `entities: schema.graphql`",
            ));
        }
        let definition =
            Definition::new(plan, self.schema()?, self.indexes(&plan.tables)?, mappings, entities);
        Ok(Definition { handlers: self.program(plan)?, ..definition })
    }

    pub(super) fn mappings(&self) -> Result<Vec<Mapping>> {
        let mapping = |place: Place<'_>| {
            let (file, text) = place.file()?;
            Mapping::parse(&file, &text).map_err(|(line, why)| {
                ManifestError::at(&self.manifest.0.folder.join(Path::new(&file)), Some(line), why)
            })
        };
        self.place.key("mappings").items().into_iter().map(mapping).collect()
    }

    /// As a mapping that sets them, so that a changed value rebuilds the entities like a changed
    /// statement.
    fn constants(&self) -> Result<Option<Mapping>> {
        let setting =
            |(name, value): (String, String)| {
                if name.is_empty()
                    || name.starts_with(|c: char| c.is_ascii_digit())
                    || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
                {
                    return Err(self.place.key("constants").key(&name).error(
                        "Postgres cannot take this name: use letters, digits and underscores",
                    ));
                }
                let is_hex = value.len() > 2
                    && value.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("0x"))
                    && value[2..].bytes().all(|digit| digit.is_ascii_hexdigit());
                let value = if is_hex { value.to_ascii_lowercase() } else { value };
                Ok(Statement {
                    line: 1,
                    text: format!("select set_config('chain.{name}', {}, true)", literal(&value)),
                })
            };
        let statements: Vec<_> =
            self.part(&["constants"])?.constants.into_iter().sorted().map(setting).try_collect()?;
        Ok((!statements.is_empty()).then(|| Mapping { file: "constants".into(), statements }))
    }

    fn indexes(&self, tables: &[Table]) -> Result<Vec<Index>> {
        self.part(&["indexes"])?;
        let by_table = self.place.key("indexes");
        let mut lists: Vec<_> =
            by_table.keys().map(|table| (table.to_owned(), by_table.key(table))).collect();
        for entry in
            ["events", "calls", "reads"].into_iter().flat_map(|list| self.place.key(list).items())
        {
            if entry.key("indexes").exists() {
                lists.push((entry.key("table").text()?, entry.key("indexes")));
            }
        }
        let mut indexes = vec![];
        for (name, list) in lists {
            let table = &tables
                [choose(&name, tables.iter().map(|table| table.name.as_str()), "table", &list)?];
            for index in list.items() {
                let column = |place: Place<'_>| {
                    choose(
                        &place.text()?,
                        table.columns.iter().map(|c| c.name.as_str()),
                        "column",
                        &place,
                    )
                };
                let columns: Vec<_> = index.items().into_iter().map(column).try_collect()?;
                indexes.push(Index::on(table, &columns).or_at(&index)?);
            }
        }
        Ok(indexes.into_iter().unique().collect())
    }
}

fn schema_name(name: String, place: &Place<'_>) -> Result<String> {
    if name.starts_with("pg_") {
        return Err(
            place.error("Postgres keeps names that start with pg_ for itself: choose another")
        );
    }
    check_name(&name).or_at(place).map(|()| name)
}
