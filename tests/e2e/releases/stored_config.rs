//! The config in the store.

use super::{ON_FREE_PORTS, Store, shell};
use crate::support::{Host, Project, Ran, eventually};

const SCRIPT: &str = "fn GET(req) { vars::word }";
const JWT: &str = "jwt = { secret = '${file:key}' }";
const KEY: &str = "a-key-that-is-long-enough-to-sign-tokens-with";

fn config(word: &str) -> String {
    format!("[apps.tv]\nvars = {{ word = \"{word}\" }}\n")
}

impl Host {
    fn deploy_config(&self, text: &str) -> Ran {
        self.weft_in(&Project::new().config(text), &["config", "deploy", "-m", "for a test"])
    }
}

fn with_own_file(word: &str) -> Project {
    Project::new().config(&config(word)).script("tv.rhai", SCRIPT)
}

fn history_and_rollback(store: &Store) {
    let project = with_own_file("own");
    let a = store.node(&project, "a");
    a.weft(&["config", "show"]).failed_with(&["holds no config"]);
    a.weft(&["config", "rollback"]).failed_with(&["holds no config"]);
    a.weft(&["config", "deploy"]).failed_with(&["weft.toml", "cannot read"]);
    a.deploy_config(&format!("\u{feff}{}", config("one").replace('\n', "\r\n"))).succeeded();
    assert_eq!([a.says("/tv"), a.weft(&["config", "show"]).stdout], ["one".into(), config("one")]);
    a.deploy_config("[apps.tv").failed_with(&["weft.toml:1", "nothing has changed"]);
    a.deploy_config("[apps.tv]").failed_with(&["vars::word", "nothing has changed"]);
    a.deploy_config(&config("two")).succeeded();
    assert_eq!(a.weft(&["config", "history"]).succeeded().stdout.matches("for a test").count(), 2);

    project.config("not even TOML");
    a.wait_for_log("the store's config is in use");
    a.stop();
    let a = store.node(&project, "a");
    assert_eq!(a.says("/tv"), "two");
    a.weft(&["status", "--check"]).succeeded();
    a.weft(&["config", "rollback"]).succeeded();
    assert_eq!(a.says("/tv"), "one");

    a.weft(&["config", "remove"]).failed_with(&["nothing has changed"]);
    project.config(&config("own again"));
    eventually("the file is taken", || a.weft(&["config", "remove"]).code == 0);
    assert_eq!(a.says("/tv"), "own again");
    a.stop();
    assert_eq!(store.node(&project, "a").says("/tv"), "own again");
}

#[test]
fn a_lone_node_has_history_and_rollback() {
    history_and_rollback(&Store::default());
}

#[test]
fn a_fleet_has_history_and_rollback() {
    history_and_rollback(&Store::etcd(1));
}

#[test]
fn one_that_is_damaged_is_named_in_the_log_and_the_status() {
    let project = with_own_file("own");
    let host = project.serve();
    host.deploy_config(&config("one")).succeeded();
    let release = host.status()["config"]["live"]["release"].take();
    host.stop();
    shell(&project, "rm -r .weft/lone/store/releases/_config .weft/lone/stored-config.json");

    let host = project.serve();
    let why = format!("the store's config is not in use: release {} is damaged", release.as_str().unwrap());
    host.wait_for_log(&why);
    host.weft(&["status", "--check"]).failed_with(&[why.as_str()]);
}

/// A lone node that has restarted after losing a stored config with a `jwt`, and its copy of that config.
fn after_losing_it(own_file: &str) -> Host {
    let project = with_own_file("own").write("key", KEY);
    let host = project.serve();
    host.deploy_config(&(config("one") + JWT)).succeeded();
    host.stop();
    shell(&project, "rm -r .weft/lone/store/releases/_config");
    let host = project.serve();
    assert_eq!((host.says("/tv"), host.admin("GET", "/readyz").send().status), ("401".into(), 200));
    host.stop();

    shell(&project, "rm .weft/lone/stored-config.json");
    // The loss is still known at a second start.
    project.config(own_file).serve().stop();
    let host = project.serve();
    host.wait_for_log("no app is served without the store's config");
    assert_eq!((host.says("/tv"), host.admin("GET", "/readyz").send().status), ("404".into(), 503));
    host
}

#[test]
fn a_node_that_has_lost_it_serves_nothing_until_it_is_deployed_again() {
    let host = after_losing_it(&config("own"));
    host.deploy_config(&(config("one") + JWT)).succeeded();
    assert_eq!((host.says("/tv"), host.admin("GET", "/readyz").send().status), ("401".into(), 200));
}

#[test]
fn a_node_that_has_lost_it_serves_with_its_own_file_once_it_is_removed() {
    let host = after_losing_it("not even TOML");
    host.weft(&["config", "remove"]).failed_with(&["nothing has changed"]);
    host.project.config(&config("mended"));
    eventually("the file is taken", || host.weft(&["config", "remove"]).code == 0);
    assert_eq!((host.says("/tv"), host.admin("GET", "/readyz").send().status), ("mended".into(), 200));
}

#[test]
fn each_node_fills_it_in_and_restarts_on_it_while_etcd_is_down() {
    let mut store = Store::etcd(1);
    let (a, b) = (store.node(&with_own_file("a"), "a"), store.node(&Project::new().config(&config("b")), "b"));
    a.weft(&["status", "--check"]).failed_with(&["configs differ"]);
    a.project.write("word", "secret of a");
    a.deploy_config(&config("${file:word}")).failed_with(&["on node b", "cannot read word"]);
    assert_eq!([a.says("/tv"), b.says("/tv")], ["a", "b"]);

    b.project.write("word", "secret of b");
    assert!(a.deploy_config(&config("${file:word}")).succeeded().stdout.contains("2 of 2 nodes"));
    assert_eq!([a.says("/tv"), b.says("/tv")], ["secret of a", "secret of b"]);
    a.weft(&["status", "--check"]).succeeded();
    assert!(store.cluster().dump().iter().all(|(_, value)| !value.contains("secret of")));
    b.project.write("word", "rotated");
    b.comes_to_say("/tv", "rotated");

    store.cluster().kill_all();
    let project = b.project.clone();
    drop(b);
    std::fs::remove_file(project.path("weft.toml")).unwrap();
    let b = store.node(&project, "b");
    assert_eq!((b.says("/tv"), b.admin("GET", "/readyz").send().status), ("rotated".into(), 200));
}

#[test]
fn a_new_node_that_cannot_load_it_never_serves_an_app_unprotected() {
    let mut store = Store::etcd(1);
    let a = store.node(&with_own_file("own").write("key", KEY), "a");
    a.deploy_config(&(config("one") + JWT)).succeeded();
    let endpoints = store.cluster().endpoints();
    let keyless = Project::new().config(&config("own"));
    keyless.run(&[&ON_FREE_PORTS[..], &["--fleet", &endpoints]].concat()).failed_with(&["cannot read key"]);

    store.cluster().kill_all();
    let late = store.node(&Project::new().config(&config("own")), "late");
    store.cluster().resume();
    late.wait_for_log("cannot read key");
    assert_eq!((late.says("/tv"), late.admin("GET", "/readyz").send().status), ("404".into(), 503));
    late.project.write("key", KEY);
    late.comes_to_say("/tv", "401");
    eventually("it is ready", || late.admin("GET", "/readyz").send().status == 200);
}

#[test]
fn only_a_rollback_or_a_waiver_lifts_a_protection_and_only_with_the_root_token() {
    let host = with_own_file("own").write("key", KEY).serve();
    host.deploy_config(&config("one")).succeeded();
    host.deploy_config(&(config("two") + JWT)).succeeded();
    host.deploy_config(&config("three")).failed_with(&["would take `jwt` away"]);
    let token = host.weft(&["token", "create", "--app", "tv"]).succeeded().stdout;
    for command in ["deploy", "show", "history", "rollback", "remove"] {
        host.weft_in(&host.project, &["config", command, "--token", token.trim()]).failed_with(&["the root token"]);
    }
    host.admin("POST", "/api/apps/_config/rollback").send().expect(400);
    assert_eq!(host.says("/tv"), "401");
    host.weft(&["config", "rollback"]).succeeded();
    assert_eq!(host.says("/tv"), "one");
}

#[test]
fn a_new_node_on_a_wiped_etcd_is_not_ready_before_the_refill() {
    let mut store = Store::etcd(1);
    let a = store.node(&with_own_file("own"), "a");
    a.deploy_config(&config("one")).succeeded();
    a.signal("STOP");
    store.cluster().wipe();
    store.cluster().resume();
    let new = store.empty_node("new");
    let is_ready = || new.admin("GET", "/readyz").send().status == 200;
    assert!(!is_ready());
    a.signal("CONT");
    new.comes_to_say("/tv", "one");
    eventually("it is ready", is_ready);
}

#[test]
fn the_first_node_of_a_new_fleet_becomes_ready_with_no_apps() {
    let store = Store::etcd(1);
    let a = store.empty_node("a");
    eventually("it is ready", || a.admin("GET", "/readyz").send().status == 200);
}

#[test]
fn specs_travel_with_it_though_the_command_lacks_its_secrets() {
    let mut store = Store::etcd(1);
    let [a, b] = ["a", "b"].map(|name| store.node(&Project::new().write("url", "http://127.0.0.1:1"), name));
    let service = "syntax = 'proto3'; import 'types.proto'; service Videos { rpc GetVideo(Video) returns (Video); }";
    let upload = Project::new()
        .config("[services.videos]\nurl = '${file:url}'\nproto = 'specs/videos.proto'\nproto_include = ['shared']")
        .write("specs/videos.proto", service)
        .script("tv.rhai", "fn GET(req) { if req.query.video == () { 1 } else { videos::get_video(#{}) } }");
    a.weft_in(&upload, &["config", "deploy"]).failed_with(&["types.proto"]);
    a.weft_in(&upload.write("shared/types.proto", b"\xff"), &["config", "deploy"])
        .failed_with(&["types.proto", "UTF-8"]);
    upload.write("shared/types.proto", "syntax = 'proto3'; message Video { string id = 1; }");
    a.weft_in(&upload, &["config", "deploy"]).succeeded();
    a.weft_in(&upload, &["deploy", "tv"]).succeeded();

    store.cluster().kill_all();
    let project = b.project.clone();
    drop(b);
    assert_eq!(store.node(&project, "b").says("/tv"), "1");
}
