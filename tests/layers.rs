//! The import rule of `docs/architecture.md`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use regex::Regex;

/// A folder of `src/` imports only from those before it.
const LAYERS: [&str; 14] = [
    "support", "model", "chain", "source", "fallback", "handlers", "sink", "stream", "pipeline",
    "api", "probe", "fixture", "manifest", "cli",
];

fn src() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn stem(path: &Path) -> String {
    path.file_stem().unwrap().to_str().unwrap().into()
}

/// The modules that code at or under `path` names right after `root::`, alone or in a group.
fn imports(path: &Path, root: &str) -> BTreeSet<String> {
    if path.is_dir() {
        return entries(path).iter().flat_map(|path| imports(path, root)).collect();
    }
    let (text, token) = (fs::read_to_string(path).unwrap(), Regex::new(r"\w+|[{},]").unwrap());
    let mut found = BTreeSet::new();
    for rest in text.split(&format!("{root}::")).skip(1) {
        let (mut depth, mut starts_path) = (0, true);
        for word in token.find_iter(rest).map(|word| word.as_str()) {
            match word {
                "{" => depth += 1,
                "}" => depth -= 1,
                name if starts_path => drop(found.insert(name.to_owned())),
                _ => {}
            }
            starts_path = depth == 1 && matches!(word, "{" | ",");
            if depth == 0 {
                break;
            }
        }
    }
    found
}

#[test]
fn a_folder_imports_only_from_those_before_it() {
    let mut names: Vec<_> = entries(&src()).iter().map(|path| stem(path)).collect();
    names.retain(|name| !LAYERS.contains(&name.as_str()));
    names.sort();
    assert_eq!(names, ["lib", "main"], "every other file belongs to a layer");
    for (at, layer) in LAYERS.iter().enumerate() {
        let mut imported = imports(&src().join(layer), "crate");
        imported.retain(|name| !LAYERS[..=at].contains(&name.as_str()));
        assert!(imported.is_empty(), "{layer} imports {imported:?}");
    }
    let of_sinks = imports(&src().join("sink"), "crate");
    assert!(
        of_sinks.contains("model")
            && !of_sinks.contains("fallback")
            && !of_sinks.contains("source")
    );
}

#[test]
fn the_manifests_files_form_no_cycle() {
    let files = entries(&src().join("manifest")).into_iter().filter(|path| stem(path) != "mod");
    let mut waiting: BTreeMap<_, _> =
        files.map(|path| (stem(&path), imports(&path, "super"))).collect();
    assert!(waiting["plan"].contains("decoded"));
    let through_mod = waiting.values().flatten().find(|name| name.starts_with(char::is_uppercase));
    assert_eq!(through_mod, None, "import it from its own file");
    while !waiting.is_empty() {
        let is_leaf = |(_, imported): &(&String, &BTreeSet<String>)| {
            imported.iter().all(|name| !waiting.contains_key(name))
        };
        let leaf = waiting
            .iter()
            .find(is_leaf)
            .unwrap_or_else(|| panic!("a cycle: {waiting:?}"))
            .0
            .clone();
        waiting.remove(&leaf);
    }
}
