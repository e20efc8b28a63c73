//! A node that is killed comes back with all that it served, also the change of a moment ago.

use std::{fs, time::Instant};

use super::{saying, shell};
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

#[test]
fn it_restarts_on_a_disk_that_takes_no_more_bytes() {
    let project = Project::new().script("tv.rhai", &saying("one"));
    drop(project.serve());
    let host = project.serve_under("trap '' XFSZ && ulimit -f 0", &[]);
    assert_eq!(host.says("/tv"), "one");
    host.admin("GET", "/readyz").send().expect(200);
    host.wait_for_log("cannot write");
}

#[test]
fn it_restarts_where_no_file_can_be_opened_for_writing() {
    let project = Project::new().script("tv.rhai", &saying("one"));
    drop(project.serve());
    // Permissions would not stop root.
    shell(&project, "cd .weft && rm -r lock crashed unfinished && mkdir lock crashed && touch unfinished");
    let host = project.serve();
    host.deploy("tv", "two", &[]).failed_with(&["the store is unavailable"]);
    assert_eq!(host.says("/tv"), "one");
    project.run(&super::ON_FREE_PORTS).failed_with(&["another node is using it"]);
}
