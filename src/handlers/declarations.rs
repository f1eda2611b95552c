//! `squid.d.ts`, with which editors and `tsc` know a project's tables and entities.

use itertools::Itertools;
use serde_json::json;

use super::layout::{Layout, Member, Type};

pub fn declarations(layout: &Layout) -> String {
    let section = |name: &str, entries: Vec<(&String, String)>| {
        let entries = entries.into_iter().map(|(name, ty)| format!("    {}: {ty};\n", json!(name)));
        format!("  export interface {name} {{\n{}  }}\n", entries.format(""))
    };
    let (tables, objects, entities) =
        (layout.tables.iter(), layout.objects.iter(), layout.entities.iter());
    let indexed = entities
        .clone()
        .map(|(name, entity)| (name, either(&entity.indexed, |field| json!(field).to_string())));
    format!(
        "// squid writes this file from the manifest and the schema.\n{}\ndeclare module \
         \"squid\" {{\n{}{}{}{}}}\n",
        include_str!("js/api.d.ts"),
        section("Tables", tables.map(|(name, columns)| (name, record(columns, false))).collect()),
        section("Objects", objects.map(|(name, fields)| (name, record(fields, true))).collect()),
        section(
            "Entities",
            entities.map(|(name, entity)| (name, record(&entity.fields, true))).collect()
        ),
        section("Indexed", indexed.collect()),
    )
}

/// In what a handler writes, a field that may be null may also be left out.
fn record(members: &[Member], is_written: bool) -> String {
    let member = |member: &Member| {
        let optional = if is_written && member.nullable { "?" } else { "" };
        format!("{}{optional}: {}", json!(member.name), type_of(member, is_written))
    };
    format!("{{ {} }}", members.iter().map(member).format("; "))
}

fn type_of(member: &Member, is_written: bool) -> String {
    let ty = match &member.ty {
        Type::Hex if !is_written => "Hex".into(),
        Type::Text | Type::Hex | Type::Bytea | Type::Digits => "string".into(),
        Type::Int | Type::Float => "number".into(),
        Type::Bool => "boolean".into(),
        Type::BigInt | Type::Int8 => "bigint".into(),
        Type::BigDecimal => "BigDecimal".into(),
        Type::Time => "Date".into(),
        Type::Json => "any".into(),
        Type::JsonList => "any[]".into(),
        Type::Enum(variants) => either(variants, |variant| json!(variant).to_string()),
        Type::List(item) => format!("({})[]", type_of(item, is_written)),
        Type::Struct(members) => record(members, is_written),
        Type::Object(name) => format!("Objects[\"{name}\"]"),
        Type::Union(names) => {
            either(names, |name| format!("(Objects[\"{name}\"] & {{ isTypeOf: \"{name}\" }})"))
        }
    };
    if member.nullable { format!("{ty} | null") } else { ty }
}

fn either(choices: &[String], spell: impl Fn(&String) -> String) -> String {
    if choices.is_empty() { "never".into() } else { choices.iter().map(spell).join(" | ") }
}
