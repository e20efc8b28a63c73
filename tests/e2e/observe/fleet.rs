use serde_json::json;

use super::{command, trace};
use crate::support::{Etcd, Project, eventually};

#[test]
fn any_node_finds_a_request_that_another_served() {
    let etcd = Etcd::start(1);
    let node = |project: Project, name| project.serve_with(&["--fleet", &etcd.endpoints(), "--node", name]);
    let (asked, other) = (node(Project::new(), "asked"), node(Project::new(), "other"));
    asked.project.script("tv.rhai", r#"fn GET(req) { log::info("served", req.id); 1 }"#);
    command(&asked, &["deploy", "tv"]).succeeded();
    for (host, id) in [(&asked, "here"), (&other, "there")] {
        host.request("GET", "/tv").header("x-request-id", id).send().expect(200);
        trace(host, id);
    }

    let token = command(&asked, &["token", "create", "--app", "tv"]).succeeded().stdout;
    let find = |what| command(&asked, &[what, "tv", "--request", "there", "--token", token.trim()]);
    assert!(find("traces").succeeded().stdout.contains("request there  node other"));
    let lines = find("logs").succeeded().stdout;
    assert!(lines.contains("served there node=other") && lines.lines().count() == 1, "{lines}");
    assert_eq!(asked.admin("GET", "/api/traffic").send().json()["items"][0]["requests"], 2);
    assert_eq!(asked.admin("GET", "/api/traces?id=there&local=true").send().json()["items"], json!([]));

    drop(other);
    eventually("the silent node is named", || {
        find("logs").succeeded().stderr.contains("the node other did not answer")
    });
}
