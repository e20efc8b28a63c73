//! `weft demo`, `weft init` and the projects that they write.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::{Host, Project, Ran, Request, eventually, metric, wait_for};

/// The demo, the folder of its project, and its console link.
pub fn demo() -> (Host, String, String) {
    let place = Project::new();
    let host =
        Host::start(&place, place.command(&["demo"]).env_remove("WEFT_ADMIN_TOKEN").env("TMPDIR", place.path("")));
    let link =
        wait_for("a link is printed", || host.log().lines().find(|line| line.contains("#token=")).map(str::to_owned));
    let folder = host.log().lines().find_map(|line| line.strip_suffix("/weft.toml").map(str::to_owned)).unwrap();
    (host, folder.trim().into(), link.trim().into())
}

fn edit(path: &Path, change: impl FnOnce(String) -> String) {
    fs::write(path, change(fs::read_to_string(path).unwrap())).unwrap();
}

/// Edits the config, and waits until it is in use.
fn reconfigure(host: &Host, folder: &str, change: impl FnOnce(String) -> String) {
    let config = || host.metrics().lines().find(|line| line.starts_with("weft_node_info")).map(str::to_owned);
    let before = config();
    edit(&Path::new(folder).join("weft.toml"), change);
    eventually("the config is reloaded", || config() != before);
}

/// The sample's timeout is short enough to watch, and so too short for a busy machine.
pub fn be_patient(host: &Host, folder: &str) {
    reconfigure(host, folder, |config| config.replace(r#"timeout = "300ms""#, r#"timeout = "9s""#));
}

#[test]
fn the_sample_apps_load_cleanly_and_pass_their_tests() {
    let run =
        |command| Ran::from(Project::new().command(&[command]).current_dir(env!("CARGO_MANIFEST_DIR"))).succeeded();
    assert!(!run("check").output().contains("warning:"));
    assert!(run("test").stdout.ends_with("8 passed, 0 failed\n"));
}

#[test]
fn the_demo_serves_all_that_it_prints_and_cleans_up() {
    let (host, folder, link) = demo();
    let log = host.log();
    for url in
        log.lines().filter_map(|line| line.strip_prefix("  curl ")?.split(' ').next()).filter(|url| url.contains("://"))
    {
        eventually(url, || Request::new("GET", url).send().status == 200);
    }
    assert!(host.request("GET", "/tv/live").stream().event().is_some());
    let token = link.split_once("#token=").unwrap().1;
    host.admin("GET", "/api/services").header("authorization", format!("Bearer {token}")).send().expect(200);
    assert!(log.contains(&format!("{folder}/scripts/tv/row/{{user}}.rhai")));
    host.signal("TERM");
    assert_eq!(host.wait(), 0);
    assert!(!Path::new(&folder).exists());
}

#[test]
fn the_demo_follows_edits_and_keeps_them() {
    let (host, folder, _) = demo();
    be_patient(&host, &folder);
    let calls_of_a_row = || {
        let before = metric(&host.metrics(), "weft_calls_total", &[]);
        assert_eq!(host.get("/tv/row/1").expect(200).json().as_array().unwrap().len(), 10);
        metric(&host.metrics(), "weft_calls_total", &[]) - before
    };
    assert_eq!([calls_of_a_row(), calls_of_a_row()], [4.0, 3.0]);

    let id = host.get("/tv/row/1").json()[0]["id"].clone();
    host.request("PUT", &format!("/tv/bookmarks/1/{id}")).json(json!({ "position": 61 })).send().expect(200);
    assert_eq!(host.get("/tv/row/1").json()[0]["bookmark"], 61);
    assert_eq!(host.get("/tv/home/1").json()[3]["tiles"].as_array().unwrap().len(), 6);
    assert_eq!(host.get("/tv/title/7").json()["similar"].as_array().unwrap().len(), 4);
    host.get("/tv/title/999").expect(404);
    assert!(host.request("GET", "/tv/live").stream().event().unwrap().starts_with("event: play"));

    let is_kept = |line: &&str| !line.starts_with("batch") && !line.starts_with("cache");
    reconfigure(&host, &folder, |config| config.lines().filter(is_kept).collect::<Vec<_>>().join("\n"));
    assert_eq!(calls_of_a_row(), 31.0);

    let script = Path::new(&folder).join("scripts/hello.rhai");
    edit(&script, |text| text.replace("Hello", "Howdy"));
    eventually("the edit is live", || host.get("/hello").text().contains("Howdy, world!"));
    host.signal("TERM");
    host.wait_for_log("your changes are kept in");
    assert!(script.exists());
}

#[test]
fn init_writes_a_project_that_tests_and_serves_with_no_backend() {
    let project = Project::new();
    project.run(&["init", "x"]).succeeded();
    let tested = Ran::from(project.command(&["test"]).current_dir(project.path("x"))).succeeded();
    assert!(tested.stdout.ends_with("2 passed, 0 failed\n"));

    // A backend that hangs up stands for none, since a port that is free may not stay so.
    let absent = crate::support::Backend::start(|_| crate::support::Answer::raw(|_| Ok(())));
    let mut serve = project.command(&["serve"]);
    let host = Host::start(&project, serve.current_dir(project.path("x")).env("CATALOG_URL", &absent.url));
    assert_eq!(host.get("/hello?name=you").json(), json!({ "greeting": "Hello, you!" }));
    assert_eq!(host.get("/shop/products/7").json(), json!({ "id": "7", "name": "Sample product", "price": 12.5 }));
}

#[test]
fn init_overwrites_nothing() {
    let project = Project::new().script("hello.rhai", "mine");
    project.run(&["init", "."]).failed_with(&["hello.rhai exists already"]);
    assert_eq!(fs::read_to_string(project.path("scripts/hello.rhai")).unwrap(), "mine");
    assert!(!project.path("weft.toml").exists());

    let project = Project::new().write(".gitignore", "mine");
    assert!(project.run(&["init", "."]).succeeded().stdout.contains("add `.weft` to .gitignore"));
    assert_eq!(fs::read_to_string(project.path(".gitignore")).unwrap(), "mine");
}
