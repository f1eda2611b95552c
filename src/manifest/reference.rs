//! Keeps the reference pages equal to what the code declares. With `UPDATE_DOCS=1` it rewrites
//! them.

use std::{fs, path::Path};

use itertools::Itertools;
use serde_json::{Value, json};

use super::{
    json_schema::declared,
    root::Manifest,
    spec::{RequestSpec, Root},
};
use crate::{
    chain::{DIALECTS, Dialect, HEADER},
    model::table::snake_case,
    sink::postgres::type_name,
};

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name)).unwrap()
}

fn assert_ends_with(name: &str, generated: &str) {
    let page = page(name);
    let wanted = format!("{}-->\n{generated}", page.split_once("-->\n").unwrap().0);
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(name), wanted)
            .unwrap();
    }
    assert!(page == wanted, "docs/{name} is out of date: run this test with UPDATE_DOCS=1");
}

fn code(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    names.into_iter().map(|name| format!("`{}`", name.as_ref())).join(", ")
}

/// The sections for maps with keys of their own, in the order in which they are met.
#[derive(Default)]
struct Sections(Vec<(String, Value)>);

impl Sections {
    fn describe(&mut self, key: &str, schema: &Value) -> String {
        let types =
            schema["type"].as_array().cloned().unwrap_or_else(|| vec![schema["type"].clone()]);
        let choices =
            schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str).collect_vec();
        match types[0].as_str().unwrap_or_default() {
            _ if !choices.is_empty() => code(choices),
            "object" if schema["properties"].is_object() => {
                let known = self
                    .0
                    .iter()
                    .find(|(_, other)| *other == schema["properties"])
                    .map(|(key, _)| key.clone());
                let title = known.unwrap_or_else(|| {
                    self.0.push((key.into(), schema["properties"].clone()));
                    key.into()
                });
                format!("[{title}](#{})", title.to_lowercase().replace(' ', "-"))
            }
            "object" => format!("map of {}", self.describe(key, &schema["additionalProperties"])),
            "array" => format!("list of {}", self.describe(key, &schema["items"])),
            "integer" | "number" => "number".into(),
            "boolean" => "true or false".into(),
            _ => "text".into(),
        }
    }
}

#[test]
fn the_manifest_page_lists_every_key() {
    let (mut sections, mut text) = (Sections::default(), String::new());
    sections.describe("Top level", &declared::<Root>().to_value());
    sections.0[0].1["chains"]["additionalProperties"]["properties"]["logs"] = json!({
        "type": "array",
        "items": declared::<RequestSpec>(),
        "description": "Raw items to store. Each other kind in [fields](fields.md) has such a list too.",
    });
    for at in 0.. {
        let Some((title, keys)) = sections.0.get(at).cloned() else { break };
        text += &format!("\n## {title}\n\n| Key | Value | Meaning |\n|---|---|---|\n");
        for (key, schema) in keys.as_object().unwrap() {
            let meaning = schema["description"]
                .as_str()
                .unwrap_or_else(|| panic!("`{key}` of {title} has no comment"));
            text += &format!(
                "| `{key}` | {} | {} |\n",
                sections.describe(key, schema),
                meaning.replace('\n', " ")
            );
        }
    }
    assert_ends_with("manifest.md", &text);
}

fn item_section(dialect: &Dialect, at: usize) -> String {
    let kind = &dialect.kinds[at];
    let key = ["chain".into(), "block_number".into()]
        .into_iter()
        .chain(kind.key.iter().map(|&at| snake_case(&kind.fields[at].name)));
    let mut rows = vec![(format!("Table `{}`, keyed by", dialect.table_name(at)), code(key))];
    let types = kind.fields.iter().map(|field| type_name(field.wire.column())).unique();
    rows.extend(types.map(|ty| {
        let fields = kind.fields.iter().filter(|field| type_name(field.wire.column()) == ty);
        (
            format!("`fields.{}` of type `{ty}`", kind.selector),
            code(fields.map(|field| field.selector()).unique()),
        )
    }));
    rows.push(("`where`".into(), code(kind.filters.iter().map(|filter| &filter.name))));
    rows.push(("`include`".into(), code(kind.relations.iter().map(|relation| relation.name))));
    let lines = rows
        .iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(label, names)| format!("- {label}: {names}\n"));
    format!("\n### {}\n\n{}", if at == HEADER { "blocks" } else { kind.list }, lines.format(""))
}

#[test]
fn the_fields_page_lists_every_field() {
    let section = |dialect: &Dialect| {
        format!(
            "\n## {}\n{}",
            dialect.name,
            (0..dialect.kinds.len()).map(|at| item_section(dialect, at)).format("")
        )
    };
    assert_ends_with("fields.md", &DIALECTS.iter().map(|dialect| section(dialect)).join(""));
}

#[test]
fn the_manifest_pages_example_is_valid() {
    let (folder, page) = (tempfile::tempdir().unwrap(), page("manifest.md"));
    let example = page.split("```").nth(1).unwrap().trim_start_matches("yaml");
    fs::write(folder.path().join("squid.yaml"), example.replace("${RPC_URL}", "http://127.0.0.1"))
        .unwrap();
    let manifest = Manifest::load(&folder.path().join("squid.yaml")).unwrap();
    let chain = manifest.chain(None).unwrap();
    assert_eq!((chain.sources().unwrap().len(), chain.plan().unwrap().tables.len()), (2, 5));
}
