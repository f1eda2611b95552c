//! The selected fields of a row, as JSON.

use super::{
    Compiler, Result,
    budget::stop,
    json::Json,
    scope::{At, from_json},
};
use crate::{
    api::{
        model::{Field, Holding, Kind, Role, Value},
        query::{Output, Part, Selection},
    },
    sink::postgres::sql::literal,
};

fn wants_only_id(selection: &Selection<'_>) -> bool {
    selection
        .fields
        .iter()
        .all(|(_, part)| matches!(part, Part::Name(_) | Part::Computed(Output { name: "id", .. })))
}

impl<'a> Compiler<'a> {
    pub fn row(&mut self, at: &At<'a>, selection: &Selection<'a>) -> Result<Json> {
        self.depth += 1;
        let json = self.object(&selection.fields, |this, output| this.field(at, output));
        self.depth -= 1;
        json
    }

    fn field(&mut self, at: &At<'a>, Output { name, field, inner }: &Output<'a>) -> Result<Json> {
        let (parent, is_checked) = (Some((at, *field)), field.holding != Holding::UncheckedId);
        match (&field.kind, inner.members.as_slice()) {
            (Kind::Value(_) | Kind::List(_) | Kind::Nested(_), members) => {
                let stored = at.stored(field);
                let json = self.stored_value(field, &stored, at.is_json, members)?;
                Ok(if members.is_empty() { self.shown(&stored, json) } else { json })
            }
            (Kind::RowId, _) => Ok(Json::value(&Value::Text, &at.native(field), false)),
            (Kind::References(_) | Kind::Related { many: true, .. }, _) => self.list(inner, parent),
            // A foreign key vouches for the id, so the other table need not be read.
            (Kind::Reference(_), [only]) if !at.is_json && is_checked && wants_only_id(only) => {
                let id = at.stored(field);
                let json = self.object(&only.fields, |this, _| {
                    Ok(this.shown(&id, Json::value(&Value::Text, &id, false)))
                })?;
                Ok(if field.nullable { json.unless(&format!("{id} is null")) } else { json })
            }
            (Kind::Reference(target), _) if !at.is_json && !is_checked && !field.nullable => {
                let words = format!(
                    "{}.{name} is required, and refers to no {target} that exists: store that \
                     one, or make the field nullable",
                    at.ty.name
                );
                Ok(Json::sql(format!(
                    "coalesce({}, {})",
                    self.one(inner, parent, 1)?,
                    stop(&words)
                )))
            }
            (Kind::Related { unique: false, .. }, _) => {
                self.one(inner, parent, 2).map(Json::or_null)
            }
            (Kind::Reference(_) | Kind::Related { .. }, _) => {
                self.one(inner, parent, 1).map(Json::or_null)
            }
        }
    }

    /// `members` are the types that typed JSON can have.
    fn stored_value(
        &mut self,
        field: &Field,
        sql: &str,
        is_json: bool,
        members: &[Selection<'a>],
    ) -> Result<Json> {
        let is_union = |name: &String| matches!(self.model.types[name].role, Role::Union(_));
        let json = match (&field.kind, members) {
            // Typed JSON holds these as the strings that clients get.
            (Kind::Value(Value::Time), _) if is_json => {
                return Ok(Json::value(&Value::Json, sql, true));
            }
            (Kind::Value(Value::Bytes), _) if is_json => {
                return Ok(Json::or_null(format!("lower(({sql})::text)")));
            }
            (Kind::Value(value), _) if is_json => {
                return Ok(Json::value(value, &from_json(value, sql), true));
            }
            (Kind::Value(value), _) => return Ok(Json::value(value, sql, field.nullable)),
            (Kind::List(item), _) => self.stored_list(item, sql, is_json, members)?,
            (Kind::Nested(name), [only]) if !is_union(name) => {
                self.row(&At::json(only.ty, sql.into()), only)?
            }
            _ => {
                let mut cases = String::new();
                for member in members {
                    let json = self.row(&At::json(member.ty, sql.into()), member)?;
                    cases +=
                        &format!(" when {} then {}", literal(&member.ty.name), json.into_sql());
                }
                Json::sql(format!("case {sql} ->> 'isTypeOf'{cases} else 'null' end"))
            }
        };
        Ok(json.unless(&format!("{sql} is null")))
    }

    fn stored_list(
        &mut self,
        item: &Field,
        sql: &str,
        is_json: bool,
        members: &[Selection<'a>],
    ) -> Result<Json> {
        let (alias, is_array) = (self.alias(), !is_json && matches!(item.kind, Kind::Value(_)));
        let (elements, element) = match is_array {
            true => (format!("unnest({sql})"), format!("{alias}.item")),
            false => {
                (format!("jsonb_array_elements({sql})"), format!("nullif({alias}.item, 'null')"))
            }
        };
        let json = self.stored_value(item, &element, !is_array, members)?;
        let json = if item.nullable { json } else { json.unless(&format!("{element} is null")) };
        let items = format!(
            "select {} as item from {elements} with ordinality {alias} (item, n) order by n",
            json.into_sql()
        );
        Ok(Json::list(match members {
            [] => format!("array_to_string(array({items}), ',')"),
            // A selection can make much of a small object.
            _ => format!("(select {} from ({items} offset 0) list)", self.joined("item", "")),
        }))
    }
}
