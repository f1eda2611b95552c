//! `api`, at the top of the manifest or on a chain.

use itertools::{AllEqualValueError, Itertools};
use url::{Position, Url};

use super::{
    error::{Result, suggest},
    place::{OrAt, Place},
    root::{Chain, Manifest},
    spec::{ApiSpec, QuerySpec},
};
use crate::{
    api::{ApiSettings, CustomQuery, Dialect, Origins, ServedChain, ServedStream},
    model::entities::Schema,
    sink::Destination,
    support::{listen::Address, sql_text::tokens},
};

const DEFAULT_PORT: u16 = 4350;

impl Manifest {
    /// The APIs that `squid run` starts, each by the `--chain` that it takes.
    pub fn served<'a>(&'a self, only: Option<&'a str>) -> Result<Vec<Option<&'a str>>> {
        let own = self
            .chains(only)?
            .into_iter()
            .filter(|chain| chain.place.key("api").exists())
            .map(|chain| Some(chain.name))
            .collect_vec();
        let shared = self.root().key("api").exists() && (only.is_none() || own.is_empty());
        let has_tables = self.chains(only)?.iter().any(|chain| chain.writes_postgres());
        Ok((shared && has_tables).then_some(only).into_iter().chain(own).collect())
    }

    fn api_place(&self, chain: Option<&str>) -> Place<'_> {
        let own = chain.map(|name| self.root().key("chains").key(name).key("api"));
        own.filter(Place::exists).unwrap_or_else(|| self.root().key("api"))
    }

    /// A project that speaks The Graph's dialect has a subgraph's schema. A dialect that cannot be
    /// read is reported by [`Self::api`].
    pub(super) fn as_served(&self, mut schema: Schema) -> Schema {
        let chains = self.root().key("chains");
        let mut places = chains.keys().map(Some).chain([None]).map(|chain| self.api_place(chain));
        if places.any(|api| matches!(api.key("dialect").read(), Ok(Some(Dialect::TheGraph)))) {
            schema.drop_foreign_keys();
        }
        schema
    }

    /// The API of one chain, or of the chains that share a schema.
    pub fn api(&self, chain: Option<&str>) -> Result<ApiSettings> {
        let (place, mut chains, mut streams) = (self.api_place(chain), vec![], vec![]);
        let spec: ApiSpec = place.read()?;
        for chain in self.chains(chain)? {
            if let Destination::Postgres(schemas) = chain.destination()? {
                chains.push(ServedChain { schemas, plan: chain.plan()? });
                let own = chain.streams()?.into_iter();
                streams.extend(
                    own.map(|it| ServedStream { schemas: it.schemas, settings: it.settings }),
                );
            }
        }
        let schema = match chains.iter().map(|chain| &chain.schemas.schema).all_equal_value() {
            Ok(only) => only.clone(),
            Err(AllEqualValueError(None)) => {
                return Err(self.root().key("chains").error(
                    "the API reads Postgres, and there are only `files` or `clickhouse`: remove \
                     them to serve",
                ));
            }
            Err(_) => self.schema_of(None)?,
        };
        if chains.iter().all(|chain| chain.schemas.schema != schema) {
            return Err(place.error(
                "each chain has a `schema` of its own: serve one with --chain, or give each its \
                 own `api`",
            ));
        }
        // The top `api` may name the tables of chains that `--chain` leaves out.
        let sees_all =
            chain.is_none_or(|name| self.root().key("chains").key(name).key("api").exists());
        let known = || {
            chains
                .iter()
                .flat_map(|chain| &chain.plan.tables)
                .filter(|table| !table.holds_misfits())
                .map(|table| table.name.as_str())
        };
        if let Some(name) =
            spec.tables.iter().flatten().find(|name| sees_all && !known().contains(name.as_str()))
        {
            return Err(place
                .key("tables")
                .error(format!("squid fills no table `{name}`: {}", suggest(name, known()))));
        }
        if i32::try_from(spec.limits.statement_ms).is_err() {
            return Err(place
                .key("limits")
                .key("statementMs")
                .error("Postgres takes 2147483647 at most: use less"));
        }
        if spec.limits.refuses_everything() {
            return Err(place
                .key("limits")
                .error("a limit of 0 would refuse everything: use 1 or more"));
        }
        streams.retain(|it| {
            let is_served = |table| spec.tables.as_ref().is_none_or(|all| all.contains(table));
            it.schemas.schema == schema && it.settings.tables.iter().all(is_served)
        });
        let origin = |origin: &String| {
            // As a browser sends it: in lower case, with no path and no default port.
            let url = Url::parse(origin.trim())
                .ok()
                .filter(|url| url.has_host() && matches!(url.path(), "" | "/"));
            url.filter(|_| !origin.contains('*'))
                .and_then(|url| url[..Position::AfterPort].parse().ok())
                .ok_or_else(|| {
                    format!("`{origin}` is no origin: write it like https://app.example.org")
                })
                .or_at(&place.key("cors"))
        };
        Ok(ApiSettings {
            address: Address::new(spec.host, spec.port.unwrap_or(DEFAULT_PORT)),
            origins: match spec.cors.as_slice() {
                [] => None,
                listed if listed.iter().any(|origin| origin == "*") => Some(Origins::Any),
                listed => Some(Origins::Listed(listed.iter().map(origin).try_collect()?)),
            },
            dialect: spec.dialect,
            cursors: spec.cursors,
            streams,
            tables: spec.tables,
            limits: spec.limits,
            queries: spec
                .queries
                .into_iter()
                .map(|(name, query)| custom_query(&place.key("queries").key(&name), name, query))
                .try_collect()?,
            entities: self.entities()?.unwrap_or_default(),
            schema,
            chains,
        })
    }

    /// Processes on one machine cannot share a port.
    pub fn check_ports(&self, chains: &[Chain<'_>], apis: &[Option<&str>]) -> Result<()> {
        let mut listeners = vec![];
        for chain in chains {
            listeners.extend(
                chain.monitoring()?.address.map(|address| (address, chain.place.key("prometheus"))),
            );
        }
        for &chain in apis {
            listeners.push((self.api(chain)?.address, self.api_place(chain)));
        }
        match listeners
            .iter()
            .filter(|(address, _)| address.port != 0)
            .duplicates_by(|(address, _)| (&address.host, address.port))
            .next()
        {
            Some((address, place)) => Err(place.error(format!(
                "something else in the manifest listens on port {}: give this its own `port`",
                address.port
            ))),
            None => Ok(()),
        }
    }
}

fn custom_query(
    place: &Place<'_>,
    name: String,
    QuerySpec { sql, args, description }: QuerySpec,
) -> Result<CustomQuery> {
    let place = place.key("sql");
    let mut tokens = tokens(&sql).map_err(|(_, why)| why).or_at(&place)?;
    tokens.retain(|token| !token.is_comment());
    tokens.pop_if(|token| token.text == ";");
    let (mut pieces, mut start) = (vec![], 0);
    for token in &tokens {
        match token.text.strip_prefix('$').filter(|name| !name.is_empty() && !name.contains('$')) {
            Some(name) if args.contains_key(name) => {
                pieces.extend([sql[start..token.at].to_owned(), name.to_owned()]);
            }
            Some(name) => {
                return Err(place.error(format!(
                    "`args` has no `{name}`: {}",
                    suggest(name, args.keys().map(String::as_str))
                )));
            }
            None if token.text == ";" => {
                return Err(place.error("this should be one `select`: remove the others"));
            }
            None => continue,
        }
        start = token.at + token.text.len();
    }
    let end = tokens
        .last()
        .ok_or("this is empty: write a `select`")
        .or_at(&place)
        .map(|last| last.at + last.text.len())?;
    pieces.push(sql[start..end].into());
    Ok(CustomQuery { name, description, pieces, args })
}
