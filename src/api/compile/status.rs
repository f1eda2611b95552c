//! Where the chains stand.

use super::{Compiler, Result, budget::stop, json::Json};
use crate::{
    api::{
        model::Value,
        query::{Block, Fact, Status},
    },
    sink::postgres::ChainSchemas,
};

const NO_PAST: &str = "squid keeps no past states, and stands at another block: leave `block` \
                       out, or use `number_gte`";
const NOT_YET: &str = "squid has not reached that block yet: see `_meta`, and try again";
const FROZEN: &str = "the entities await a rebuild, so they are at no known block: try again later";

/// Its expression on the chain's state, its JSON before the chain has started, and its type.
fn source(fact: Fact, schemas: &ChainSchemas) -> (String, &'static str, Value) {
    let (sql, unstarted, value) = match fact {
        Fact::Height => ("coalesce(height, -1)", "-1", Value::BlockNumber),
        Fact::Hash => ("hash", "null", Value::Text),
        Fact::ParentHash => {
            let sql = format!(
                "case finalized_height when height - 1 then finalized_hash else (select hash from \
                 {} where number = height - 1) end",
                schemas.state_table("squid_blocks")
            );
            return (sql, "null", Value::Text);
        }
        Fact::FinalizedHeight => ("coalesce(finalized_height, -1)", "-1", Value::BlockNumber),
        Fact::FinalizedHash => ("finalized_hash", "null", Value::Text),
        Fact::Head => ("head", "null", Value::BlockNumber),
        Fact::Frozen => ("frozen", "false", Value::Bool),
        // The reason itself is the operator's, and may quote SQL and sources.
        Fact::Trouble => (
            "case when trouble is not null then 'the chain has failed or is stuck' end",
            "null",
            Value::Text,
        ),
        Fact::HasTrouble => ("trouble is not null", "false", Value::Bool),
    };
    (sql.into(), unstarted, value)
}

impl<'a> Compiler<'a> {
    pub fn status(&mut self, status: &Status<'a>) -> Result<Json> {
        Ok(match status {
            Status::Text(text) => Json::text(serde_json::json!(text).to_string()),
            Status::Object(parts) => self.object(parts, Self::status)?,
            Status::List(items) => {
                let mut list = Json::text("[");
                for (at, item) in items.iter().enumerate() {
                    list = list + Json::text(if at == 0 { "" } else { "," }) + self.status(item)?;
                }
                list + Json::text("]")
            }
            Status::Fact(chain, fact) => {
                let &(schemas, started) = self.chains.get(*chain).ok_or("no chain is served")?;
                let ((sql, unstarted, value), table) =
                    (source(*fact, schemas), schemas.state_table("squid_status"));
                match started {
                    true => Json::value(&value, &format!("(select {sql} from {table})"), true),
                    false => Json::text(unstarted),
                }
            }
        })
    }

    /// The check is in the statement, so that it sees the same commit as the answer.
    pub fn at_block(&mut self, block: &Block, json: Json) -> Result<Json> {
        let Some((schemas, true)) = self.chains.first() else { return Err(NOT_YET.into()) };
        let (is_short, is_other) = match block {
            Block::AtLeast(number) => {
                (format!("coalesce(height, -1) < {}", self.count(*number)), "false".into())
            }
            Block::Number(number) => {
                let number = self.count(*number);
                (
                    format!("coalesce(height, -1) < {number}"),
                    format!("height is distinct from {number}"),
                )
            }
            Block::Hash(hash) => {
                ("false".into(), format!("hash is distinct from {}", self.text(Some(hash.clone()))))
            }
        };
        let state = format!(
            "select case when frozen then 1 when {is_short} then 2 when {is_other} then 3 else 0 \
             end from {}",
            schemas.state_table("squid_status")
        );
        let [frozen, short, other] = [FROZEN, NOT_YET, NO_PAST].map(stop);
        Ok(Json::sql(format!(
            "case ({state}) when 0 then {} when 1 then {frozen} when 2 then {short} else {other} \
             end",
            json.into_sql()
        )))
    }
}
