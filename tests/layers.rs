//! Top-level modules depend one way. This reads the sources, since the compiler allows cycles within a crate.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A source folder, and the modules in it. A module may use only those before it.
const LAYERS: &[(&str, &str)] = &[
    ("src", "system option_values schema tls http_client live valkey release observe server admin demo lsp cli"),
    (
        "host-api/src",
        "text clock tcp shape compression trust proxy diagnostic limits budget value multipart cluster rate_limit trace scope rx service config script endpoint testing",
    ),
    (
        "host-api/src/service",
        "unique_id protobuf template settings named key reply outgoing upstream state registry output pending request site transport transcript mock http grpc policy stack",
    ),
    ("host-api/src/script", "runtime library names tree infer eval load program definitions editor tests"),
];

#[test]
fn each_module_uses_only_those_before_it() {
    let mut faults = Vec::new();
    for (folder, order) in LAYERS {
        let (root, order) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(folder), Vec::from_iter(order.split(' ')));
        let parent = folder.rsplit_once("src/").map(|(_, parent)| parent);
        let reexports = reexports(&root);
        let mut found = BTreeSet::new();
        for file in rust_files(&root) {
            let relative = file.strip_prefix(&root).unwrap().with_extension("");
            let path = Vec::from_iter(relative.iter().map(|part| part.to_str().unwrap()).filter(|part| *part != "mod"));
            if matches!(path[..], [] | ["main" | "lib"]) {
                continue;
            }
            found.insert(path[0].to_owned());
            let later = Vec::from_iter(order.iter().skip_while(|module| **module != path[0]).skip(1));
            for name in root_names(&fs::read_to_string(&file).unwrap(), path.len(), parent) {
                let name = reexports.get(&name).unwrap_or(&name).clone();
                if name == "*" || later.contains(&&&*name) {
                    faults.push(format!("{folder}/{}.rs uses `{name}`", relative.display()));
                }
            }
        }
        assert_eq!(
            Vec::from_iter(found),
            Vec::from_iter(BTreeSet::from_iter(order)),
            "LAYERS must list all of {folder}"
        );
    }
    assert!(faults.is_empty(), "these point up the layers:\n{}", faults.join("\n"));
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    for (source, depth, expected) in [
        ("use crate::a::B;", 1, "a"),
        ("use crate::{a::{x, y}, b, {c as d}};", 1, "a b c"),
        ("fn f() { println!(\"{}\", crate::a::f()) }", 1, "a"),
        ("#[arg(value_parser = crate::a::f)] struct S;", 1, "a"),
        ("macro_rules! m { () => { $crate::a::f() } }", 1, "a"),
        ("use super::a;", 1, "a"),
        ("use super::x; use super::super::a::B;", 2, "a"),
        ("use super::{x, super::{a, b::C}};", 2, "a b"),
        ("mod tests { use super::*; use super::x; use super::super::a; }", 1, "a"),
        ("use crate::*;", 1, "*"),
        ("/// [`crate::a`]\npub(crate) const S: &str = \"crate::b\"; // crate::c", 1, ""),
    ] {
        assert_eq!(Vec::from_iter(root_names(source, depth, None)).join(" "), expected, "in {source}");
    }
}

#[test]
fn modules_within_a_module_and_reexports_are_seen() {
    let source = "use crate::{x, p::{a, b::C}, q::y}; use super::c; use super::super::z;";
    assert_eq!(Vec::from_iter(root_names(source, 1, Some("p"))).join(" "), "a b c");
    assert_eq!(reexports(&Path::new(env!("CARGO_MANIFEST_DIR")).join("host-api/src"))["Error"], "value");
}

/// The types that a folder's root file re-exports, each with the module that it comes from.
fn reexports(folder: &Path) -> BTreeMap<String, String> {
    let root = ["lib.rs", "main.rs", "mod.rs"].iter().find_map(|file| fs::read_to_string(folder.join(file)).ok());
    let mut modules = BTreeMap::new();
    for item in root.unwrap().split(';').filter(|item| item.trim_start().starts_with("pub")) {
        let Some((module, names)) = item.split_once(" use ").and_then(|(_, path)| path.split_once("::")) else {
            continue;
        };
        let types = names.split(|c: char| !c.is_alphanumeric()).filter(|name| name.starts_with(char::is_uppercase));
        modules.extend(types.map(|name| (name.to_owned(), module.to_owned())));
    }
    modules
}

fn rust_files(folder: &Path) -> Vec<PathBuf> {
    (fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()))
        .flat_map(|path| if path.is_dir() { rust_files(&path) } else { vec![path] })
        .filter(|path| path.extension().is_some_and(|extension| extension == "rs"))
        .collect()
}

/// The names that `source` takes from its crate's root, if its module is `depth` levels below that. With a
/// `parent`, that top-level module counts as the root.
fn root_names(source: &str, depth: usize, parent: Option<&str>) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    scan(source.parse().unwrap(), depth as isize, parent, &mut names);
    names
}

fn scan(tokens: TokenStream, depth: isize, parent: Option<&str>, names: &mut BTreeSet<String>) {
    let tokens = Vec::from_iter(tokens);
    for (at, token) in tokens.iter().enumerate() {
        match token {
            TokenTree::Group(group) => {
                let is_module =
                    matches!(&tokens[..at], [.., TokenTree::Ident(word), TokenTree::Ident(_)] if word == "mod");
                scan(group.stream(), depth + isize::from(is_module), parent, names);
            }
            // The second half of `super::super` was followed with the first.
            TokenTree::Ident(_) if matches!(&tokens[..at], [.., TokenTree::Ident(word), TokenTree::Punct(mark), _] if word == "super" && mark.as_char() == ':') =>
                {}
            TokenTree::Ident(word) if word == "crate" || word == "super" => follow(&tokens[at..], depth, parent, names),
            _ => {}
        }
    }
}

/// Follows one path or `use` tree from a module at `depth`.
fn follow(path: &[TokenTree], depth: isize, parent: Option<&str>, names: &mut BTreeSet<String>) {
    let is = |token: &TokenTree, mark| matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark);
    match path {
        [TokenTree::Ident(word), rest @ ..]
            if word == "crate" || word == "super" || (depth < 0 && parent.is_some_and(|parent| word == parent)) =>
        {
            if let [first, second, rest @ ..] = rest
                && is(first, ':')
                && is(second, ':')
            {
                let depth = match &*word.to_string() {
                    "crate" => -isize::from(parent.is_some()),
                    "super" => depth - 1,
                    _ => 0,
                };
                follow(rest, depth, parent, names);
            }
        }
        [TokenTree::Group(group), ..] if group.delimiter() == Delimiter::Brace => {
            let branches = Vec::from_iter(group.stream());
            branches.split(|token| is(token, ',')).for_each(|branch| follow(branch, depth, parent, names));
        }
        [name, ..] if depth == 0 => drop(names.insert(name.to_string())),
        _ => {}
    }
}
