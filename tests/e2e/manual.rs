//! The examples in the README and under docs/ load, and their tests pass. Each page is a project of its own.

use std::{
    fs,
    path::{Path, PathBuf},
};

use weft_host_api::script::library::{Class, HostFn, LIBRARY};

use crate::support::{Project, page};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages_under(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let pages = entries.flat_map(|path| if path.is_dir() { pages_under(&path) } else { vec![path] });
    pages.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

/// How many tests passed, or what went wrong.
fn try_out(project: Project) -> Result<usize, String> {
    let mut passed = 0;
    for args in [&["check"], &["test"]] {
        let ran = project.run(args);
        if ran.code != 0 {
            return Err(ran.output());
        }
        passed = ran.stdout.lines().filter(|line| line.starts_with("ok ")).count();
    }
    Ok(passed)
}

#[test]
fn examples_load_and_their_tests_pass() {
    let readme = Path::new(ROOT).join("README.md");
    let (mut passed, mut failures) = (0, Vec::new());
    for page in pages_under(&Path::new(ROOT).join("docs")).into_iter().chain([readme]) {
        match page::project(&fs::read_to_string(&page).unwrap()).map_or(Ok(0), try_out) {
            Ok(count) => passed += count,
            Err(output) => failures.push(format!("{}:\n{output}", page.display())),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(passed >= operators().count(), "only {passed} examples ran");
}

fn operators() -> impl Iterator<Item = &'static str> {
    let functions = LIBRARY.functions.iter().filter(|function| function.class != Class::Test);
    functions.filter(|function| function.returns == "observable").map(|function| function.name)
}

#[test]
fn every_operator_has_an_entry_in_the_template_and_a_place_in_the_index() {
    let folder = Path::new(ROOT).join("docs/operators");
    let pages: String = pages_under(&folder).iter().map(|page| fs::read_to_string(page).unwrap()).collect();
    let index = fs::read_to_string(folder.with_extension("md")).unwrap();
    let by_intent = index.split("\n## ").find(|section| section.starts_with("By intent")).unwrap();
    for name in operators() {
        let entry = pages.split("\n## ").find(|entry| entry.starts_with(&format!("{name}\n"))).expect(name);
        let example = format!("// scripts/examples/{name}.test.rhai");
        for part in ["```text", "| Order | Concurrency | Buffering |", &example] {
            assert!(entry.contains(part), "the entry of `{name}` lacks {part}");
        }
        assert!(by_intent.contains(&format!(".md#{name})")), "the index lacks `{name}`");
    }
}

fn method_row(function: &HostFn) -> String {
    let params = function.params.iter().filter(|param| param.name != "this");
    let params: Vec<_> = params.map(|param| format!("{}: {}", param.name, param.type_name)).collect();
    let receiver =
        function.receiver().map(|types| if types.contains(' ') { format!("({types}).") } else { format!("{types}.") });
    let returns = if function.returns == "()" { String::new() } else { format!(" -> {}", function.returns) };
    let signature = format!("{}{}({}){returns}", receiver.unwrap_or_default(), function.name, params.join(", "));
    let changes = if function.class == Class::Change { "*Changes.* " } else { "" };
    format!("| `{}` | {changes}{} |\n", signature.replace('|', "\\|"), function.doc.replace('|', "\\|"))
}

#[test]
fn the_language_page_lists_the_methods_as_they_are_defined() {
    let functions: Vec<_> = LIBRARY.functions.iter().filter(|function| function.is_of_language()).collect();
    let table = |topic: &[&HostFn]| {
        let rows: String = topic.iter().map(|function| method_row(function)).collect();
        format!("\n### {}\n\n| | |\n| --- | --- |\n{rows}", topic[0].topic)
    };
    let tables: String = functions.chunk_by(|a, b| a.topic == b.topic).map(table).collect();
    let path = Path::new(ROOT).join("docs/language.md");
    let page = fs::read_to_string(&path).unwrap();
    let expected = format!("{} -->\n{tables}", page.split_once(" -->\n").unwrap().0);
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::write(&path, &expected).unwrap();
    }
    assert!(fs::read_to_string(&path).unwrap() == expected, "docs/language.md is out of date: see the comment in it");
}
