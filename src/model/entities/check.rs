//! The checks that need the whole schema.

use std::collections::HashMap;

use itertools::Itertools;

use super::{
    Schema, Shape,
    parse::{Reader, Result, fault},
    sql_name,
};
use crate::model::table::check_name;

impl Reader<'_> {
    pub(super) fn check_interfaces(&self, schema: &Schema) -> Result<()> {
        for (name, ty) in &schema.types {
            let (Shape::Entity(object) | Shape::Object(object)) = &ty.shape else { continue };
            for interface in &object.interfaces {
                let Some(Shape::Interface { object: promised, .. }) =
                    schema.types.get(interface).map(|ty| &ty.shape)
                else {
                    return fault(
                        self.0[name.as_str()],
                        format!("there is no interface {interface}: declare it"),
                    );
                };
                if let Some(missing) =
                    promised.fields.keys().find(|field| !object.fields.contains_key(*field))
                {
                    return fault(
                        self.0[name.as_str()],
                        format!("{name} lacks `{missing}`, which {interface} has: add it"),
                    );
                }
            }
        }
        Ok(())
    }

    pub(super) fn check_names(&self, schema: &Schema) -> Result<()> {
        let mut owners = HashMap::new();
        for ((name, _), table) in schema.entities().zip(schema.tables()) {
            let at = self.0[name.as_str()];
            let columns = || table.columns.iter().map(|column| &column.name);
            columns()
                .chain([&table.name])
                .try_for_each(|name| check_name(name))
                .or_else(|why| fault(at, why))?;
            if let Some(column) = columns().duplicates().next() {
                return fault(
                    at,
                    format!("two fields of {name} would be the column `{column}`: rename one"),
                );
            }
            if table.name.starts_with("squid_") {
                return fault(
                    at,
                    format!("tables like `{}` are squid's own: rename {name}", table.name),
                );
            }
            if let Some(other) = owners.insert(sql_name(name), name) {
                return fault(
                    at,
                    format!(
                        "{other} and {name} would both be the table `{}`: rename one",
                        table.name
                    ),
                );
            }
        }
        Ok(())
    }
}
