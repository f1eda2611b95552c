//! `squidStatus`.

use super::{Compiler, Result, Wanted, json::Json, unknown};
use crate::{api::model::Value, sink::postgres::ChainSchemas};

/// Each field's name, its column of the chain's state, its JSON before the chain has started, and
/// its type.
pub static STATUS_FIELDS: [(&str, &str, &str, Value); 8] = [
    ("chain", "", "", Value::Text),
    ("height", "coalesce(height, -1)", "-1", Value::BlockNumber),
    ("hash", "hash", "null", Value::Text),
    ("finalizedHeight", "coalesce(finalized_height, -1)", "-1", Value::BlockNumber),
    ("finalizedHash", "finalized_hash", "null", Value::Text),
    ("head", "head", "null", Value::BlockNumber),
    ("frozen", "frozen", "false", Value::Bool),
    // The reason itself is the operator's, and may quote SQL and sources.
    (
        "trouble",
        "case when trouble is not null then 'the chain has failed or is stuck' end",
        "null",
        Value::Text,
    ),
];

impl Compiler<'_> {
    pub fn status(&mut self, wanted: &Wanted<'_>) -> Result<Json> {
        let chains = self.context.chains;
        self.object("SquidStatus", &wanted.children, |this, part| {
            if part.name != "chains" {
                return chains.first().map_or(Ok(Json::text("null")), |schemas| {
                    this.status_field(schemas, part.name)
                });
            }
            let mut list = Json::text("[");
            for (at, schemas) in chains.iter().enumerate() {
                list = list
                    + Json::text(if at == 0 { "" } else { "," })
                    + this.object("SquidChainStatus", &part.children, |this, field| {
                        this.status_field(schemas, field.name)
                    })?;
            }
            Ok(list + Json::text("]"))
        })
    }

    fn status_field(
        &mut self,
        (schemas, started): &(ChainSchemas, bool),
        name: &str,
    ) -> Result<Json> {
        let (_, column, unstarted, value) =
            STATUS_FIELDS.iter().find(|(known, ..)| *known == name).ok_or_else(|| unknown(name))?;
        Ok(match started {
            _ if name == "chain" => {
                Json::value(value, &self.text(Some(schemas.chain.clone())), false)
            }
            true => Json::value(
                value,
                &format!("(select {column} from {})", schemas.state_table("squid_status")),
                true,
            ),
            false => Json::text(*unstarted),
        })
    }
}
