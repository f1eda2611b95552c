//! A chain's handlers, compiled. A sink stores this, so that any process can run them again.

use serde_json::Value;
use std::{
    collections::BTreeMap,
    path::Path,
    sync::{Arc, LazyLock},
};

use itertools::Itertools;
use regex::Regex;

use super::{compile, engine::Engine, layout::Layout};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Program {
    /// The name of the module that the manifest names.
    pub entry: String,
    pub modules: Vec<Module>,
    /// The tables that have a handler.
    pub tables: Vec<String>,
    /// A [`Layout`] of those tables and of the entities, as JSON.
    pub layout: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Module {
    /// Its path from the manifest's folder.
    pub name: String,
    /// JavaScript.
    pub code: String,
    /// The name of the module behind each specifier.
    pub imports: BTreeMap<String, String>,
    /// For each line of the code, its line in the file.
    pub lines: Vec<usize>,
}

static FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"at (?:[^(\n]*\()?([^\n]+?):(\d+)(?::\d+)?\)?(?:\n|$)").expect("a valid pattern")
});

impl Program {
    /// Compiles a file with all that it imports, and runs it to learn which tables it handles.
    pub fn load(folder: &Path, file: &str, mut layout: Layout) -> Result<Self, String> {
        let modules = compile::bundle(folder, file)?;
        let entry = modules[0].name.clone();
        let whole = Arc::new(Self { entry, modules, tables: vec![], layout: layout.to_json() });
        let tables = Engine::start(whole.clone(), Arc::default())?.handled_tables()?;
        if tables.is_empty() {
            return Err(format!(
                "{file} has no handler: add one, like `on(\"transfers\", ({{ event, db }}) => \
                 {{}})`"
            ));
        }
        layout.tables.retain(|name, _| tables.contains(name));
        Ok(Self { tables, layout: layout.to_json(), ..Arc::unwrap_or_clone(whole) })
    }

    /// Whether it fills the entities as `old` does. Comments, types and the places of lines make no
    /// difference, nor do new entities and nullable fields that it never names.
    pub fn acts_like(&self, old: &Self) -> bool {
        let [mut layout, old_layout] =
            [self, old].map(|it| serde_json::from_str::<Value>(&it.layout).unwrap_or_default());
        for kind in ["entities", "objects"] {
            if let Some(types) = layout[kind].as_object_mut() {
                types.retain(|name, _| old_layout[kind].get(name).is_some() || self.names(name));
            }
        }
        // With these, code can meet a field that it does not name.
        let sees_all = layout["entities"].to_string().contains(r#""kind":"json"#)
            || ["stringify", "keys", "values", "entries", "in"].iter().any(|word| self.names(word));
        for (name, entity) in layout["entities"].as_object_mut().into_iter().flatten() {
            for list in ["fields", "indexed"] {
                let known = old_layout["entities"][name][list].as_array();
                let counts = |item: &Value| {
                    known.is_some_and(|known| known.contains(item))
                        || item["nullable"] == false
                        || item["name"].as_str().is_some_and(|name| sees_all || self.names(name))
                };
                entity[list].as_array_mut().into_iter().for_each(|items| items.retain(counts));
            }
        }
        layout == old_layout
            && self.modules.len() == old.modules.len()
            && self.code().zip(old.code()).all(|(own, old)| compile::is_same(own, old))
    }

    fn code(&self) -> impl Iterator<Item = &str> {
        self.modules.iter().map(|module| module.code.as_str())
    }

    fn names(&self, name: &str) -> bool {
        let mut words =
            self.code().flat_map(|code| code.split(|c: char| !c.is_alphanumeric() && c != '_'));
        words.contains(name)
    }

    pub(super) fn module(&self, name: &str) -> Option<&Module> {
        self.modules.iter().find(|module| module.name == name)
    }

    /// Puts the user's files and lines from a stack trace before a message.
    pub(super) fn locate(&self, stack: &str, message: &str) -> String {
        let place = |frame: regex::Captures<'_>| {
            let module = self.module(&frame[1])?;
            let line = module.lines.get(frame[2].parse::<usize>().ok()?.checked_sub(1)?)?;
            Some(format!("{}:{line}", module.name))
        };
        let mut places = FRAME.captures_iter(stack).filter_map(place).dedup().take(4);
        let first = places.next().unwrap_or_else(|| self.entry.clone());
        match places.join(", from ") {
            callers if callers.is_empty() => format!("{first}: {message}"),
            callers => format!("{first}: {message} (called from {callers})"),
        }
    }
}
