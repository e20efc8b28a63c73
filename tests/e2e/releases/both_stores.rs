//! What holds for a lone node's store and for etcd alike.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use super::{Store, files_under, saying, shell};
use crate::support::{Answer, Backend, Host, Project, eventually};

macro_rules! against_both {
    ($($test:ident),* $(,)?) => {
        mod lone { $(#[test] fn $test() { super::$test(super::Store::default()) })* }
        mod etcd { $(#[test] fn $test() { super::$test(super::Store::etcd(1)) })* }
    };
}

against_both! {
    rollbacks_walk_back_through_a_history_that_says_who_and_why,
    a_rollback_leaves_a_release_that_was_removed_and_deployed_again,
    a_canary_gets_its_share_until_it_is_promoted_or_rolled_back,
    an_upload_or_rollback_holds_until_the_apps_own_files_change,
    a_node_remembers_its_folder_and_a_stale_one_undoes_nothing,
    old_releases_are_pruned_and_still_known,
    a_damaged_release_is_never_served,
    a_release_that_killed_the_process_is_set_aside,
    tokens_are_scoped_hashed_and_revocable,
    breakers_are_forced_for_a_time,
}

fn stored_chunks(store: &Store, host: &Host) -> usize {
    let keys = match &store.0 {
        Some(etcd) => etcd.dump().into_iter().map(|(key, _)| key).collect(),
        None => Vec::from_iter(files_under(&host.project.path(".weft")).iter().map(|it| it.display().to_string())),
    };
    keys.iter().filter(|key| key.contains("/releases/")).count()
}

fn rollbacks_walk_back_through_a_history_that_says_who_and_why(store: Store) {
    let host = store.empty_node("a");
    let releases = ["one", "two", "three"].map(|word| {
        let printed = host.deploy("tv", word, &["-m", &format!("why {word}"), "--user", "tester"]).succeeded().stdout;
        assert!(host.says("/tv") == word && printed.contains(&host.release("/tv")));
        host.release("/tv")
    });
    let listed = host.weft(&["releases", "tv"]).succeeded().stdout;
    let newest = listed.lines().nth(1).unwrap();
    assert!(
        [&releases[2], "live", "tester (root token)", "why three"].iter().all(|it| newest.contains(it)),
        "{listed}"
    );

    let step = |args: &[&str], word: &str| {
        host.weft(args).succeeded();
        assert_eq!(host.says("/tv"), word, "after {args:?}");
    };
    step(&["rollback", "tv"], "two");
    step(&["rollback", "tv"], "one");
    host.weft(&["rollback", "tv"]).failed_with(&["no earlier release"]);
    step(&["rollback", "tv", &releases[2][..8]], "three");
    step(&["remove", "tv"], "404");
    step(&["rollback", "tv"], "three");
    step(&["rollback", "tv"], "one");
    host.weft(&["rollback", "tv", "nope"]).failed_with(&["no release `nope`"]);
    host.weft(&["remove", "radio"]).failed_with(&["no app `radio`"]);

    let json: Value = serde_json::from_str(&host.weft(&["releases", "tv", "--json"]).stdout).unwrap();
    assert_eq!(json["history"].as_array().unwrap().len(), 9);
    let files = host.admin("GET", &format!("/api/apps/tv/releases/{}", releases[1])).send().json();
    assert_eq!(files["files"]["tv/index.rhai"], saying("two"));
}

fn a_rollback_leaves_a_release_that_was_removed_and_deployed_again(store: Store) {
    let host = store.empty_node("a");
    ["one", "two"].iter().for_each(|word| drop(host.deploy("tv", word, &[]).succeeded()));
    host.weft(&["remove", "tv"]).succeeded();
    host.deploy("tv", "two", &[]).succeeded();

    host.weft(&["rollback", "tv"]).succeeded();
    assert_eq!(host.says("/tv"), "one");
    host.weft(&["rollback", "tv"]).failed_with(&["no earlier release"]);
}

fn a_canary_gets_its_share_until_it_is_promoted_or_rolled_back(store: Store) {
    let host = store.empty_node("a");
    let words = || BTreeSet::from_iter((0..40).map(|_| host.says("/tv"))).into_iter().collect::<Vec<_>>();
    host.deploy("tv", "one", &["--canary", "50"]).failed_with(&["needs a live release"]);
    assert_eq!(stored_chunks(&store, &host), 0);
    host.deploy("tv", "one", &[]).succeeded();
    host.weft(&["promote", "tv"]).failed_with(&["no canary"]);
    host.deploy("tv", "two", &["--canary", "50"]).succeeded();
    assert_eq!(words(), ["one", "two"]);
    let sticky = |_| host.request("GET", "/tv").header("x-weft-sticky", "someone").send().text();
    assert_eq!(BTreeSet::from_iter((0..20).map(sticky)).len(), 1);
    eventually("status counts both releases' requests", || {
        let status = host.weft(&["status"]).succeeded().stdout;
        let count = |row: &str| row.split_once("1/1")?.1.split_whitespace().next()?.parse::<u32>().ok();
        let counts: Vec<_> = status.lines().filter_map(count).collect();
        status.contains("canary 50%") && counts.len() == 2 && counts[0] + counts[1] == 60
    });

    host.weft(&["promote", "tv"]).succeeded();
    assert_eq!(words(), ["two"]);
    host.deploy("tv", "three", &["--canary", "100"]).succeeded();
    assert_eq!(host.says("/tv"), "three");
    host.weft(&["rollback", "tv"]).succeeded();
    assert_eq!(words(), ["two"]);
    host.weft(&["rollback", "tv"]).succeeded();
    assert_eq!(host.says("/tv"), "one");
    assert_eq!(host.deploy("tv", "four", &["--canary", "101"]).code, 2);
}

fn an_upload_or_rollback_holds_until_the_apps_own_files_change(store: Store) {
    let project = Project::new();
    let own =
        |word| project.script("tv.rhai", &format!("import \"_lib/l\" as l; fn GET(req) {{ `{word}${{l::it()}}` }}"));
    let library = |number| project.script("_lib/l.rhai", &format!("fn it() {{ {number} }}"));
    own("a");
    library(1);
    let host = store.node(&project, "a");
    let stays = |host: &Host, word| {
        host.settle();
        assert_eq!(host.says("/tv"), word);
    };
    library(2);
    host.comes_to_say("/tv", "a2");

    host.deploy("tv", "upload", &[]).succeeded();
    library(3);
    stays(&host, "upload");
    // Nor does it count as new content for a node with no memory, though no release has held that library.
    host.stop();
    shell(&project, "rm .weft/*/folder.json");
    let host = store.node(&project, "a");
    stays(&host, "upload");
    own("b");
    host.comes_to_say("/tv", "b3");
    host.weft(&["rollback", "tv"]).succeeded();
    library(4);
    stays(&host, "upload");

    fs::remove_file(project.path("scripts/tv.rhai")).unwrap();
    stays(&host, "upload");
    own("c");
    host.comes_to_say("/tv", "c4");
    fs::remove_file(project.path("scripts/tv.rhai")).unwrap();
    host.comes_to_say("/tv", "404");

    // An edit that did not load at the time does not come back to undo what was deployed since.
    project.script("tv.rhai", "import \"_lib/late\" as late; fn GET(req) { late::it() }");
    host.wait_for_log("_lib/late");
    host.deploy("tv", "fix", &[]).succeeded();
    project.script("_lib/late.rhai", "fn it() { 5 }");
    stays(&host, "fix");
}

fn a_node_remembers_its_folder_and_a_stale_one_undoes_nothing(store: Store) {
    let project = Project::new().script("tv/index.rhai", &saying("one")).script("gone.rhai", &saying("gone"));
    let host = store.node(&project, "a");
    project.script("tv/index.rhai", &saying("two"));
    host.comes_to_say("/tv", "two");
    host.weft(&["rollback", "tv"]).succeeded();
    let restart = |host: Host, meanwhile: &str| {
        host.stop();
        shell(&project, meanwhile);
        store.node(&project, "a")
    };
    let host = restart(host, "true");
    assert_eq!(host.says("/tv"), "one");

    let host = restart(host, "rm .weft/*/folder.json; echo 'fn GET(req) { 1 }' > scripts/fresh.rhai");
    assert_eq!([host.says("/tv"), host.says("/fresh")], ["one", "1"]);

    let host = restart(host, "rm scripts/gone.rhai; sed -i.old s/two/three/ scripts/tv/index.rhai");
    assert_eq!([host.says("/tv"), host.says("/gone")], ["three", "404"]);
}

fn old_releases_are_pruned_and_still_known(store: Store) {
    let host = store.empty_node("a");
    let releases: Vec<_> =
        (0..105).map(|n| host.upload("tv", &format!("v{n}")).expect(200).json()["release"].take()).collect();
    let kept: Vec<_> = releases[4..].iter().rev().cloned().collect();
    assert_eq!(host.detail("tv")["releases"], Value::from(kept));
    assert_eq!(stored_chunks(&store, &host), 101);
    host.weft(&["rollback", "tv", releases[3].as_str().unwrap()]).failed_with(&["no release"]);
    host.weft(&["rollback", "tv", releases[4].as_str().unwrap()]).succeeded();
    assert_eq!(host.says("/tv"), "v4");

    let project = host.project.clone();
    host.stop();
    assert_eq!(store.node(&project.script("tv/index.rhai", &saying("v0")), "a").says("/tv"), "v4");
}

fn a_damaged_release_is_never_served(store: Store) {
    let project = Project::new().script("tv/index.rhai", &saying("first"));
    let host = store.node(&project, "a");
    project.script("tv/index.rhai", &saying("second"));
    host.comes_to_say("/tv", "second");
    let release = host.release("/tv");
    host.stop();
    let damage = |text: String| text.replace("second", "forged");
    for path in files_under(&project.path(".weft")) {
        fs::write(&path, damage(fs::read_to_string(&path).unwrap())).unwrap();
    }
    if let Some(etcd) = &store.0 {
        etcd.dump().into_iter().for_each(|(key, value)| etcd.put(&key, damage(value).as_bytes()));
    }

    shell(&project, "mv scripts away");
    let host = store.node(&project, "a");
    assert_eq!(host.says("/tv"), "first");
    assert!(host.weft(&["status"]).stdout.contains(&format!("release {release} is damaged")));
    host.admin("GET", &format!("/api/apps/tv/releases/{release}")).send().expect(409);
    // A folder that has the files mends it.
    shell(&project, "mv away scripts");
    host.comes_to_say("/tv", "second");
}

fn a_release_that_killed_the_process_is_set_aside(store: Store) {
    let project = Project::new();
    let mut host = store.node(&project, "a");
    ["good", "fatal"].into_iter().for_each(|word| drop(host.deploy("tv", word, &[]).succeeded()));
    let release = host.release("/tv");
    // What a process leaves that a script crashes, and then a restart with no crash.
    for crashed in [&format!("{release} tv"), ""] {
        host.stop();
        host = store.node(&project.write(".weft/crashed", crashed), "a");
        assert_eq!(host.says("/tv"), "good");
        assert!(host.weft(&["status"]).stdout.contains(&format!("release {release} is set aside")));
    }
    host.wait_for_log("set aside");
    host.deploy("tv", "fatal", &[]).succeeded();
    assert_eq!(host.says("/tv"), "fatal");
}

fn tokens_are_scoped_hashed_and_revocable(store: Store) {
    let host = store.empty_node("a");
    host.deploy("phone", "phone", &[]).succeeded();
    let token = host.weft(&["token", "create", "--app", "tv"]).succeeded().stdout;
    let (token, secret) = (token.strip_suffix('\n').unwrap(), token.trim().rsplit('_').next().unwrap());
    host.deploy("tv", "one", &["--token", token]).succeeded();
    host.deploy("phone", "taken", &["--token", token]).failed_with(&["for the app `tv`"]);
    for command in ["releases phone", "rollback phone", "promote phone", "remove phone", "token list", "breaker x open"]
    {
        host.weft(&Vec::from_iter(command.split(' ').chain(["--token", token]))).failed_with(&["for the app `tv`"]);
    }
    host.weft(&["token", "create", "--app", "tv", "--token", token]).failed_with(&["root token"]);
    let status = host.weft(&["status", "--json", "--token", token]).succeeded().stdout;
    assert!(status.contains("\"tv\"") && !status.contains("phone"), "{status}");
    host.weft(&["status", "--token", &token.replace(secret, &"0".repeat(48))]).failed_with(&["unknown"]);

    let on_disk = files_under(&host.project.path(".weft")).into_iter().filter_map(|it| fs::read_to_string(it).ok());
    let in_etcd = store.0.iter().flat_map(|etcd| etcd.dump()).map(|(key, value)| format!("{key}{value}"));
    let listed = host.weft(&["token", "list", "--json"]).succeeded().stdout;
    assert!(!on_disk.chain(in_etcd).chain([host.log(), listed.clone()]).any(|text| text.contains(secret)));

    let listed: Value = serde_json::from_str(&listed).unwrap();
    host.weft(&["token", "revoke", listed[0]["id"].as_str().unwrap()]).succeeded();
    host.deploy("tv", "two", &["--token", token]).failed_with(&["revoked"]);
    assert_eq!([host.says("/tv"), host.says("/phone")], ["one", "phone"]);
}

fn breakers_are_forced_for_a_time(store: Store) {
    let backend = Backend::start(|_| Answer::json("\"up\""));
    let config = format!("[services.videos]\nurl = \"{}\"\ncalls.get.path = \"/\"\ntimeout = \"20s\"", backend.url);
    let project = Project::new().config(&config).script("tv.rhai", "fn GET(req) { videos::get() }");
    let host = store.node(&project, "a");
    host.weft(&["breaker", "video", "open"]).failed_with(&["did you mean `videos`"]);
    host.weft(&["breaker", "videos", "open"]).succeeded();
    assert_eq!(host.get("/tv").json()["kind"], "circuit_open");
    host.stop();

    let host = store.node(&project, "a");
    assert_eq!((host.says("/tv"), backend.calls().len()), ("503".into(), 0));
    assert!(host.weft(&["status"]).stdout.contains("videos are forced open"));
    host.weft(&["breaker", "videos", "open", "--for", "200ms"]).succeeded();
    host.comes_to_say("/tv", "up");
    host.weft(&["breaker", "videos", "open", "--for", "30m"]).succeeded();
    assert_eq!(host.says("/tv"), "503");
    host.weft(&["breaker", "videos", "auto"]).succeeded();
    assert_eq!(host.says("/tv"), "up");
}
