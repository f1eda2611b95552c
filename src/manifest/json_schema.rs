//! The manifest's JSON Schema, made from its types and the chains' declarations.

use itertools::Itertools;
use schemars::{
    JsonSchema, Schema,
    generate::SchemaSettings,
    transform::{RecursiveTransform, Transform},
};
use serde_json::{Map, Value, json};

use super::spec::{FixtureSpec, RequestSpec, Root};
use crate::chain::{DIALECTS, ItemKind};

pub fn json_schema() -> Value {
    let (mut schema, mut request) = (declared::<Root>(), declared::<RequestSpec>());
    request.remove("$schema");
    let chain = schema
        .pointer_mut("/properties/chains/additionalProperties/properties")
        .expect("a manifest has chains");
    let kinds = || DIALECTS.iter().flat_map(|dialect| &dialect.kinds);
    let by_selector = kinds()
        .into_group_map_by(|kind| kind.selector)
        .into_iter()
        .sorted_by_key(|(selector, _)| *selector);
    let fields = by_selector.map(|(selector, kinds)| {
        (
            selector.to_owned(),
            names(kinds.iter().flat_map(|kind| &kind.fields).map(|field| field.selector())),
        )
    });
    chain["fields"] = json!({"description": chain["fields"]["description"], "type": "object", "properties": fields.collect::<Map<_, _>>()});
    let lists = DIALECTS.iter().flat_map(|dialect| dialect.lists().map(|(_, kind)| kind));
    for (list, kinds) in
        lists.into_group_map_by(|kind| kind.list).into_iter().sorted_by_key(|(list, _)| *list)
    {
        chain[list] = json!({"description": format!("Raw {list} to store."), "type": "array", "items": raw_request(request.clone().to_value(), &kinds)});
    }
    lenient(schema)
}

pub fn fixture_schema() -> Value {
    lenient(declared::<FixtureSpec>())
}

fn lenient(mut schema: Schema) -> Value {
    RecursiveTransform(as_people_write).transform(&mut schema);
    schema.to_value()
}

/// As the type declares it.
pub(super) fn declared<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

fn raw_request(mut request: Value, kinds: &[&ItemKind]) -> Value {
    let filters =
        kinds.iter().flat_map(|kind| &kind.filters).map(|filter| (filter.name.clone(), json!({})));
    request["properties"]["where"] = json!({"description": request["properties"]["where"]["description"], "type": "object", "properties": filters.collect::<Map<_, _>>()});
    request["properties"]["include"] =
        names(kinds.iter().flat_map(|kind| &kind.relations).map(|relation| relation.name));
    request
}

/// A list of names, or a map from them to true.
fn names<'a>(names: impl Iterator<Item = &'a str>) -> Value {
    let names = names.unique().collect_vec();
    let flags: Map<_, _> = names.iter().map(|&name| (name.into(), json!({}))).collect();
    json!({"type": ["array", "object"], "items": {"enum": names}, "properties": flags})
}

/// Any value may be a variable or blank, one value may stand for a list, and an unknown key is an
/// error.
fn as_people_write(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    schema.retain(|key, _| !matches!(key.as_str(), "default" | "format"));
    if schema.contains_key("properties") {
        schema.insert("additionalProperties".into(), false.into());
        schema.insert("patternProperties".into(), json!({"^(x-|<<$)": true}));
    }
    // Choices complete as examples, and leave room for variables and other letter cases.
    let choices = schema.remove("oneOf").map(|choices| {
        choices.as_array().into_iter().flatten().map(|choice| choice["const"].clone()).collect()
    });
    if let Some(choices) = schema.remove("enum").or(choices) {
        schema.insert("examples".into(), choices);
    }
    let is = |wanted: &str| {
        schema.get("type").is_some_and(|ty| {
            ty == wanted || ty.as_array().is_some_and(|all| all.contains(&wanted.into()))
        })
    };
    let types = match (is("array"), is("object")) {
        (true, _) => return drop(schema.remove("type")),
        (_, true) => json!(["object", "null"]),
        _ if schema.contains_key("type") => json!(["string", "number", "boolean", "null"]),
        _ => return,
    };
    schema.insert("type".into(), types);
}
