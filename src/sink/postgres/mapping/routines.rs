//! The functions and procedures that mappings define. They are created by a migration, not for each
//! batch.

use anyhow::Result;
use itertools::Itertools;
use sqlx::PgConnection;

use super::blame::blame;
use crate::{
    model::mapping::Statement,
    sink::{
        Definition,
        postgres::{
            State,
            connection::sql::{ident, literal, run},
            ddl::long_values::Keys,
        },
    },
};

fn routines(definition: &Definition) -> impl Iterator<Item = (String, &str, &Statement)> {
    definition
        .statements()
        .filter_map(|(file, statement)| Some((statement.routine_name()?, file, statement)))
}

/// `keys` are those of the entities that the routines will write.
pub async fn create(
    connection: &mut PgConnection,
    definition: &Definition,
    schema: &str,
    keys: &Keys,
) -> Result<()> {
    for (_, file, statement) in routines(definition).collect_vec() {
        let adapted = Statement { line: statement.line, text: keys.adapt(statement).into() };
        let runnable = Statement { text: adapted.runnable_in(&ident(schema)), ..adapted };
        run(connection, &runnable.text)
            .await
            .map_err(|error| blame(definition, (file, &runnable), 0, error))?;
    }
    Ok(())
}

/// In the data schema, for good. Their bodies name `batch_` tables, and have been tried.
pub async fn install(connection: &mut PgConnection, definition: &Definition) -> Result<()> {
    let schema = ident(&definition.schema);
    run(
        connection,
        format!("set local check_function_bodies = off; set local search_path = {schema}, public"),
    )
    .await?;
    let keys = Keys::of(connection, &definition.schema, definition).await?;
    create(connection, definition, &definition.schema, &keys).await
}

/// Replacing a routine cannot change its result's type, and other arguments would make an overload
/// beside the old one.
pub async fn drop_outdated(
    connection: &mut PgConnection,
    old: &Definition,
    new: &Definition,
    peers: &[State],
) -> Result<()> {
    let defines =
        |definition: &Definition, name: &str| routines(definition).any(|(other, ..)| other == name);
    let names = routines(old)
        .filter(|(.., statement)| routines(new).all(|(.., other)| other.text != statement.text))
        .map(|(name, ..)| name)
        .filter(|name| {
            defines(new, name) || !peers.iter().any(|peer| defines(&peer.holdings.definition, name))
        })
        .map(|name| literal(&name))
        .join(", ");
    if names.is_empty() {
        return Ok(());
    }
    // One that a user's view calls stays, and is replaced in place.
    let block = format!(
        "declare routine regprocedure;
        begin
            for routine in select oid from pg_proc where pronamespace = to_regnamespace({}) and \
         proname in ({names}) loop
                begin
                    execute 'drop routine ' || routine;
                exception when dependent_objects_still_exist then
                end;
            end loop;
        end",
        literal(&ident(&new.schema)),
    );
    Ok(run(connection, format!("do {}", literal(&block))).await?)
}

impl Definition {
    /// A routine that two chains of one schema define differently, so that one would run the
    /// other's.
    pub fn rival_routine(&self, other: &Self) -> Option<String> {
        let versions = |definition, name: &str| {
            routines(definition)
                .filter(|(own, ..)| own == name)
                .flat_map(|(.., routine)| routine.essence())
                .collect_vec()
        };
        let differs = |name: &String| {
            let theirs = versions(other, name);
            self.schema == other.schema && !theirs.is_empty() && theirs != versions(self, name)
        };
        routines(self).map(|(name, ..)| name).find(differs)
    }
}
