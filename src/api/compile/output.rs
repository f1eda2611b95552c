//! The selected fields of a row, as JSON.

use super::{
    Compiler, Result, Wanted,
    json::Json,
    scope::{At, from_json},
};
use crate::{
    api::{
        document::Selected,
        model::{Field, Holding, Kind, Role, Type, Value},
    },
    sink::postgres::sql::literal,
};

impl<'a> Compiler<'a> {
    pub fn row(&mut self, at: &At<'a>, selections: &[&Selected]) -> Result<Json> {
        self.object(&at.ty.name, selections, |this, wanted| this.field(at, wanted))
    }

    fn field(&mut self, at: &At<'a>, wanted: &Wanted<'_>) -> Result<Json> {
        let field = at.field(wanted.name)?;
        match &field.kind {
            Kind::Value(_) | Kind::List(_) | Kind::Nested(_) => {
                self.stored_value(field, &at.stored(field), at.is_json, wanted)
            }
            Kind::RowId => Ok(Json::value(&Value::Text, &at.native(field), false)),
            Kind::Related { target, many: true, .. } => {
                self.list(&self.model.types[target], wanted, Some((at, field)))
            }
            // A foreign key vouches for the id, so the other table need not be read.
            Kind::Reference(target)
                if !at.is_json
                    && field.holding != Holding::UncheckedId
                    && wanted
                        .children
                        .iter()
                        .all(|child| matches!(child.name.as_str(), "id" | "__typename")) =>
            {
                let only_id = self.object(target, &wanted.children, |_, _| {
                    Ok(Json::value(&Value::Text, &at.stored(field), false))
                })?;
                Ok(if field.nullable {
                    only_id.unless(&format!("{} is null", at.stored(field)))
                } else {
                    only_id
                })
            }
            Kind::Reference(target) | Kind::Related { target, .. } => {
                let scope = self.scope(&self.model.types[target]);
                let json = self.row(&scope.root, &wanted.children)?.into_sql();
                Ok(Json::or_null(format!(
                    "(select {json} from {} where {} limit 1)",
                    scope.from(&scope.table),
                    at.link(field, &scope.root)
                )))
            }
        }
    }

    fn stored_value(
        &mut self,
        field: &'a Field,
        sql: &str,
        is_json: bool,
        wanted: &Wanted<'_>,
    ) -> Result<Json> {
        let json = match &field.kind {
            // Typed JSON holds these as the strings that clients get.
            Kind::Value(Value::Time | Value::Bytes) if is_json => {
                return Ok(Json::value(&Value::Json, sql, true));
            }
            Kind::Value(value) if is_json => {
                return Ok(Json::value(value, &from_json(value, sql), true));
            }
            Kind::Value(value) => return Ok(Json::value(value, sql, field.nullable)),
            Kind::List(item) => {
                let (alias, is_array) =
                    (self.alias(), !is_json && matches!(item.kind, Kind::Value(_)));
                let (elements, element) = match is_array {
                    true => (format!("unnest({sql})"), format!("{alias}.item")),
                    false => (
                        format!("jsonb_array_elements({sql})"),
                        format!("nullif({alias}.item, 'null')"),
                    ),
                };
                let json = self.stored_value(item, &element, !is_array, wanted)?;
                let json =
                    if item.nullable { json } else { json.unless(&format!("{element} is null")) }
                        .into_sql();
                Json::list(format!(
                    "array_to_string(array(select {json} from {elements} with ordinality {alias} \
                     (item, n) order by n), ',')"
                ))
            }
            _ => self.nested(&self.model.types[field.target().unwrap_or_default()], sql, wanted)?,
        };
        Ok(json.unless(&format!("{sql} is null")))
    }

    fn nested(&mut self, ty: &'a Type, sql: &str, wanted: &Wanted<'_>) -> Result<Json> {
        let Role::Union(members) = &ty.role else {
            return self.row(&At::json(ty, sql.into()), &wanted.children);
        };
        let mut cases = String::new();
        for member in members {
            let json =
                self.row(&At::json(&self.model.types[member], sql.into()), &wanted.children)?;
            cases += &format!(" when {} then {}", literal(member), json.into_sql());
        }
        Ok(Json::sql(format!("case {sql} ->> 'isTypeOf'{cases} else 'null' end")))
    }
}
