//! What a schema holds, and the SQL that changes that.

pub mod catalog;
pub mod entity_ddl;
pub mod indexes;
pub mod long_values;
pub mod table_ddl;
