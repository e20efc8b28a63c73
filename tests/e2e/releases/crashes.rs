//! A node that is killed the moment that it serves a change must remember that change.

use std::{fs, time::Instant};

use super::saying;
use crate::support::{Host, PATIENCE, Project};

/// The moment is brief, so each test has several tries at it.
const TRIES: usize = 6;

#[track_caller]
fn kill_once_it_says(host: Host, path: &str, word: &str) {
    let start = Instant::now();
    while host.says(path) != word {
        assert!(start.elapsed() < PATIENCE, "{path} never says {word}");
    }
}

#[test]
fn its_config_is_the_last_good_one() {
    let with_word = |word: &str| format!("[apps.tv]\nvars = {{ word = \"{word}\" }}");
    let project = Project::new().config(&with_word("first")).script("tv.rhai", "fn GET(req) { vars::word }");
    let mut host = project.serve();
    for word in (0..TRIES).map(|number| format!("word{number}")) {
        project.config(&with_word(&word));
        kill_once_it_says(host, "/tv", &word);
        host = project.config("[broken").serve();
        assert_eq!(host.says("/tv"), word);
    }
}

#[test]
fn what_the_folder_does_next_is_news() {
    let project = Project::new().script("other.rhai", &saying("other"));
    let make_it_say = |word: &str| match word {
        "404" => fs::remove_file(project.path("scripts/tv.rhai")).unwrap(),
        word => drop(project.script("tv.rhai", &saying(word))),
    };
    // A new app that goes, an edit that goes, an edit that is undone, and a deletion that is undone.
    let steps = [
        ("one", "404"),
        ("one", "two"),
        ("three", "404"),
        ("one", "two"),
        ("three", "two"),
        ("404", "two"),
        ("one", "404"),
    ];
    let mut host = project.serve();
    for (before_the_kill, after_it) in steps.into_iter().cycle().take(2 * steps.len()) {
        make_it_say(before_the_kill);
        kill_once_it_says(host, "/tv", before_the_kill);
        make_it_say(after_it);
        host = project.serve();
        assert_eq!(host.says("/tv"), after_it, "after {before_the_kill}");
    }
}
