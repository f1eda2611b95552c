//! Where in a database a chain lives.

use super::connection::sql::qualified;
use crate::chain::misfits::MISFITS;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainSchemas {
    pub chain: String,
    pub schema: String,
    pub state_schema: String,
}

impl ChainSchemas {
    /// The data schema is left to what the manifest names, so misfits are kept with the state.
    pub fn table(&self, name: &str) -> String {
        qualified(if name == MISFITS { &self.state_schema } else { &self.schema }, name)
    }

    pub fn state_table(&self, name: &str) -> String {
        qualified(&self.state_schema, name)
    }
}
