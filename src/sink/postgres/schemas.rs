//! Where in a database a chain lives.

use super::connection::sql::qualified;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ChainSchemas {
    pub chain: String,
    pub schema: String,
    pub state_schema: String,
}

impl ChainSchemas {
    pub fn table(&self, name: &str) -> String {
        qualified(&self.schema, name)
    }

    pub fn state_table(&self, name: &str) -> String {
        qualified(&self.state_schema, name)
    }
}
