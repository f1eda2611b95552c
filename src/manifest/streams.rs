//! A chain's `streams`.

use base64::{Engine, prelude::BASE64_STANDARD};
use itertools::Itertools;

use super::{
    cells,
    error::Result,
    place::{OrAt, Place},
    root::Chain,
    sources,
    spec::StreamSpec,
    values::{choose, conditions},
};
use crate::{
    chain::Plan,
    model::table::{Column, ColumnType, Table, check_name},
    sink::{Destination, postgres::ChainSchemas},
    source::http::Endpoint,
    stream::{Comparison, Filter, Receiver, StreamSettings},
    support::secrets,
};

const SHORTEST_KEY: usize = 24;
const MESSAGE_KB: std::ops::RangeInclusive<u32> = 4..=16_000;
const COMPARISONS: [(&str, Comparison); 4] = [
    ("gt", Comparison::Above),
    ("gte", Comparison::AtLeast),
    ("lt", Comparison::Below),
    ("lte", Comparison::AtMost),
];

/// One entry of `streams`. The API reads it without its receiver's variables.
pub struct Stream<'a> {
    pub settings: StreamSettings,
    pub schemas: ChainSchemas,
    place: Place<'a>,
}

impl<'a> Chain<'a> {
    pub fn streams(&self) -> Result<Vec<Stream<'a>>> {
        let (list, mut streams) = (self.place.key("streams"), Vec::<Stream<'a>>::new());
        if list.items().is_empty() {
            return Ok(streams);
        }
        let Destination::Postgres(schemas) = self.destination()? else {
            return Err(
                list.error("streams read the tables in Postgres, and this chain has none there")
            );
        };
        let plan = self.plan()?;
        for place in list.items() {
            let settings = settings(&place, &plan)?;
            if streams.iter().any(|other| other.settings.name == settings.name) {
                return Err(place.key("name").error("another stream has this name: rename one"));
            }
            streams.push(Stream { settings, schemas: schemas.clone(), place });
        }
        Ok(streams)
    }
}

impl Stream<'_> {
    pub fn is_webhook(&self) -> bool {
        self.place.key("url").exists()
    }

    pub fn receiver(&self) -> Result<Option<Receiver>> {
        let place = &self.place;
        if !self.is_webhook() {
            return place
                .forbid(&["headers", "secret"], "only a stream with a `url` takes this")
                .map(|()| None);
        }
        let spec: StreamSpec = place.read_part(&["url", "headers"], &[])?;
        let url = sources::url(spec.url.as_deref(), "http", &place.key("url"))?;
        let endpoint =
            Endpoint { url, headers: sources::headers(&spec.headers, place)?, rate_limit: None };
        let keys: Vec<_> = place.key("secret").items().iter().map(key).try_collect()?;
        if keys.is_empty() && place.key("secret").exists() {
            return Err(place
                .key("secret")
                .error("this is empty: set it, or remove the key to send messages unsigned"));
        }
        Ok(Some(Receiver { endpoint, keys }))
    }
}

fn key(place: &Place<'_>) -> Result<Vec<u8>> {
    let text = place.text()?;
    let digits = text.trim().trim_start_matches("whsec_");
    secrets::hide(digits);
    let key = BASE64_STANDARD.decode(digits).ok().filter(|key| key.len() >= SHORTEST_KEY);
    key.ok_or(
        "this takes 24 or more bytes in base64: make one with `echo whsec_$(openssl rand -base64 \
         32)`",
    )
    .or_at(place)
}

fn settings(place: &Place<'_>, plan: &Plan) -> Result<StreamSettings> {
    let spec: StreamSpec = place.read_part(&["name", "from", "finalizedOnly", "messageKb"], &[])?;
    let name = spec.name.ok_or("a stream needs a name: add `name: hook`").or_at(place)?;
    check_name(&name).or_at(&place.key("name"))?;
    let names = plan.tables.iter().map(|table| table.name.as_str());
    let table = |place: Place<'_>| {
        choose(&place.text()?, names.clone(), "table of the chain named", &place)
    };
    let tables: Vec<_> = place.key("tables").items().into_iter().map(table).try_collect()?;
    let tables = tables.into_iter().unique().map(|at| &plan.tables[at]).collect_vec();
    if tables.is_empty() {
        return Err(place.error(format!(
            "this sends nothing: add `tables` with some of {}",
            names.clone().join(", ")
        )));
    }
    let kilobytes = Some(spec.message_kb.unwrap_or(1000)).filter(|it| MESSAGE_KB.contains(it));
    let kilobytes =
        kilobytes.ok_or("this is out of range: use 4 to 16000").or_at(&place.key("messageKb"))?;
    let mut filters = vec![];
    for (column, place) in conditions(&place.key("where"))? {
        // They are the same for each table, if each takes them.
        let each: Vec<_> =
            tables.iter().map(|table| filters_of(table, column, &place)).try_collect()?;
        filters.extend(each.into_iter().take(1).flatten());
    }
    Ok(StreamSettings {
        name,
        tables: tables.iter().map(|table| table.name.clone()).collect(),
        filters,
        from: spec.from,
        finalized_only: spec.finalized_only,
        most_bytes: kilobytes as usize * 1000,
    })
}

fn filters_of(table: &Table, name: &str, place: &Place<'_>) -> Result<Vec<Filter>> {
    let names = table.columns.iter().map(|column| column.name.as_str());
    let column =
        &table.columns[choose(name, names, &format!("column of {} named", table.name), place)?];
    let filter = |comparison, places: Vec<Place<'_>>| {
        let values = places.iter().map(|place| value(column, place)).try_collect()?;
        Ok(Filter { column: column.name.clone(), comparison, values })
    };
    if place.items().is_empty() {
        return Err(
            place.error("with no value this can match nothing: give one, or remove the key")
        );
    } else if !place.is_map() {
        return Ok(vec![filter(Comparison::Equal, place.items())?]);
    }
    let bound = |key: &str| {
        let at = choose(key, COMPARISONS.iter().map(|it| it.0), "comparison", &place.key(key))?;
        filter(COMPARISONS[at].1, vec![place.key(key)])
    };
    place.keys().map(bound).collect()
}

/// As Postgres reads it.
fn value(column: &Column, place: &Place<'_>) -> Result<String> {
    if matches!(column.ty, ColumnType::Time | ColumnType::Json) {
        return Err(
            place.error("a stream cannot filter by a time or by JSON: filter in the receiver")
        );
    }
    Ok(cells::read(column, place)?.to_string())
}
