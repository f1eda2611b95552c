//! `squidStatus`.

use super::{Compiler, Result, Wanted, json::Json, unknown};
use crate::{api::model::Value, store::postgres::Home};

/// Each field's name, its column of the chain's state, and its type.
pub const STATUS_FIELDS: [(&str, &str, Value); 6] = [
    ("chain", "", Value::Text),
    ("height", "coalesce(height, -1)", Value::BlockNumber),
    ("hash", "hash", Value::Text),
    ("finalizedHeight", "coalesce(finalized_height, -1)", Value::BlockNumber),
    ("finalizedHash", "finalized_hash", Value::Text),
    ("head", "head", Value::BlockNumber),
];

impl Compiler<'_> {
    pub fn status(&mut self, wanted: &Wanted<'_>) -> Result<Json> {
        let homes = self.context.homes;
        self.object("SquidStatus", &wanted.children, |this, part| {
            if part.name != "chains" {
                return homes.first().map_or(Ok(Json::text("null")), |home| this.status_field(home, part.name));
            }
            let mut list = Json::text("[");
            for (at, home) in homes.iter().enumerate() {
                list = list
                    + Json::text(if at == 0 { "" } else { "," })
                    + this.object("SquidChainStatus", &part.children, |this, field| {
                        this.status_field(home, field.name)
                    })?;
            }
            Ok(list + Json::text("]"))
        })
    }

    fn status_field(&mut self, (home, started): &(Home, bool), name: &str) -> Result<Json> {
        let (_, column, value) =
            STATUS_FIELDS.iter().find(|(known, ..)| *known == name).ok_or_else(|| unknown(name))?;
        Ok(match started {
            _ if name == "chain" => Json::value(value, &self.text(Some(home.chain.clone())), false),
            true => Json::value(value, &format!("(select {column} from {})", home.state_table("squid_status")), true),
            false => Json::text(if name.ends_with("eight") { "-1" } else { "null" }),
        })
    }
}
