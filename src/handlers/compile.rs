//! From a TypeScript file to JavaScript modules, with all that it imports.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    path::{Path, PathBuf},
};

use oxc::{
    allocator::Allocator,
    ast::ast::{self, Statement},
    codegen::{Codegen, CodegenOptions, CommentOptions},
    diagnostics::Diagnostics,
    parser::Parser,
    semantic::SemanticBuilder,
    span::SourceType,
    transformer::{TransformOptions, Transformer},
};
use oxc_resolver::{ResolveOptions, Resolver};

use super::{engine::PUBLIC_MODULE, program::Module};
use crate::support::text_file::{self, line_at};

/// The parser recurses.
const STACK_BYTES: usize = 256 << 20;

/// Each specifier with its line.
type Imports = Vec<(String, usize)>;

/// The entry comes first.
pub fn bundle(folder: &Path, entry: &str) -> Result<Vec<Module>, String> {
    on_large_stack(|| follow_imports(folder, entry))
        .unwrap_or_else(|| Err(format!("{entry} cannot be compiled")))
}

/// Another release's compiler may have printed the same code differently.
pub fn is_same(code: &str, other: &str) -> bool {
    let reprinted = |code| compile("module.js".into(), code).map(|(module, _)| module.code);
    code == other
        || on_large_stack(|| reprinted(other).is_ok_and(|it| Ok(it) == reprinted(code)))
            == Some(true)
}

fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).ok()?.join().ok())
}

fn follow_imports(folder: &Path, entry: &str) -> Result<Vec<Module>, String> {
    let real = |path: &Path| {
        Path::new(".").join(path).canonicalize().map_err(|why| format!("{entry}: {why}"))
    };
    let (root, first, resolver) = (real(folder)?, real(&folder.join(entry))?, resolver());
    let (mut seen, mut waiting) = (BTreeSet::from([first.clone()]), VecDeque::from([first]));
    let mut modules = vec![];
    while let Some(path) = waiting.pop_front() {
        let name = name_of(&root, &path);
        let text = text_file::read(&path).map_err(|why| format!("{name}: {why}"))?;
        let (mut module, specifiers) = compile(name, &text)?;
        for (specifier, line) in specifiers.into_iter().filter(|(it, _)| it != PUBLIC_MODULE) {
            let found =
                resolver.resolve(path.parent().unwrap_or(&root), &specifier).map_err(|_| {
                    format!(
                        "{}:{line}: there is no module `{specifier}`: check the path, or install \
                         the package. Node's own modules are not available",
                        module.name
                    )
                })?;
            module.imports.insert(specifier, name_of(&root, found.path()));
            waiting
                .extend(seen.replace(found.path().into()).is_none().then(|| found.path().into()));
        }
        modules.push(module);
    }
    Ok(modules)
}

fn resolver() -> Resolver {
    let words = |words: &[&str]| words.iter().map(|&word| word.into()).collect();
    Resolver::new(ResolveOptions {
        extensions: words(&[".ts", ".mts", ".js", ".mjs", ".json"]),
        extension_alias: vec![(".js".into(), words(&[".js", ".ts"]))],
        condition_names: words(&["import", "module"]),
        main_fields: words(&["module", "main"]),
        ..ResolveOptions::default()
    })
}

/// A project that is moved keeps its names, and so needs no rebuild.
fn name_of(root: &Path, path: &Path) -> String {
    let mut climbs = root.ancestors().enumerate();
    let relative = climbs.find_map(|(ups, above)| {
        Some(PathBuf::from("../".repeat(ups)).join(path.strip_prefix(above).ok()?))
    });
    relative.as_deref().unwrap_or(path).display().to_string()
}

pub fn strip_types(name: &str, text: &str) -> Result<String, String> {
    compile(format!("{name}.ts"), text).map(|(module, _)| module.code)
}

fn compile(name: String, text: &str) -> Result<(Module, Imports), String> {
    let (path, imports) = (PathBuf::from(&name), BTreeMap::new());
    if name.ends_with(".json") {
        let json: serde_json::Value =
            serde_json::from_str(text).map_err(|why| format!("{name}: {why}"))?;
        return Ok((
            Module { name, code: format!("export default {json};"), imports, lines: vec![] },
            vec![],
        ));
    }
    let check = |found: &Diagnostics| match found.errors().next() {
        Some(error) => {
            let offset = error.labels.first().map_or(0, |label| label.offset() as usize);
            Err(format!("{name}:{}: {}", line_at(text, offset), error.message))
        }
        None => Ok(()),
    };
    let kind = SourceType::from_path(&path)
        .map_err(|_| format!("{name} is neither TypeScript nor JavaScript"))?;
    let allocator = Allocator::default();
    let parsed = Parser::new(&allocator, text, kind.with_module(true)).parse();
    check(&parsed.diagnostics)?;
    let mut program = parsed.program;
    if kind.is_typescript() {
        let analysis = SemanticBuilder::new().with_enum_eval(true).build(&program);
        check(&analysis.diagnostics)?;
        let transformer = Transformer::new(&allocator, &path, &TransformOptions::default());
        check(
            &transformer
                .build_with_scoping(analysis.semantic.into_scoping(), &mut program)
                .diagnostics,
        )?;
    }
    let specifiers = imports_of(&program, text);
    let (code, lines) = print(&program, path);
    Ok((Module { name, code, imports, lines }, specifiers))
}

fn imports_of(program: &ast::Program<'_>, text: &str) -> Imports {
    let sources = program.body.iter().filter_map(|statement| match statement {
        Statement::ImportDeclaration(import) => Some(&import.source),
        Statement::ExportAllDeclaration(export) => Some(&export.source),
        Statement::ExportFromDeclaration(export) => Some(&export.source),
        _ => None,
    });
    sources
        .map(|source| {
            (source.value.display().to_string(), line_at(text, source.span.start as usize))
        })
        .collect()
}

/// Errors name only the user's own lines, so a package's are not kept.
fn print(program: &ast::Program<'_>, path: PathBuf) -> (String, Vec<usize>) {
    let is_own = path.iter().all(|part| part != "node_modules");
    let options = CodegenOptions {
        source_map_path: is_own.then_some(path),
        comments: CommentOptions::disabled(),
        ..CodegenOptions::default()
    };
    let (printed, mut lines) = (Codegen::new().with_options(options).build(program), vec![]);
    for token in printed.map.iter().flat_map(|map| map.get_tokens()) {
        let count = lines.len().max(token.get_dst_line() as usize + 1);
        lines.resize(count, token.get_src_line() as usize + 1);
    }
    (printed.code, lines)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_the_same_however_it_is_printed() {
        let same = |other| is_same("const a = { b: 1e3, c: \"x\" };\n", other);
        assert!(
            same("const a = {\n\tb: 1000,\n\tc: 'x'\n}")
                && !same("const a = { b: 1, c: 'x' }")
                && !same("(")
        );
    }
}
