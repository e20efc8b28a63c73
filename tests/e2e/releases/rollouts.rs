//! Rollouts, and the checks of a promotion, under real traffic.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use serde_json::{Value, json};

use super::{Store, saying};
use crate::support::{Host, Project, Ran, eventually};

const FAILING: &str = "fn GET(req) { throw \"broken\" }";

/// Requests `/tv` from these hosts for as long as `work` takes.
fn under_load<T>(hosts: &[&Host], work: impl FnOnce() -> T) -> T {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let is_done = &AtomicBool::new(false);
    std::thread::scope(|scope| {
        for host in hosts.iter().cycle().take(4) {
            scope.spawn(move || {
                while !is_done.load(SeqCst) {
                    host.get("/tv");
                    std::thread::sleep(Duration::from_millis(2));
                }
            });
        }
        let _stop = Stop(is_done);
        work()
    })
}

fn deploy(host: &Host, script: &str, options: &[&str]) -> Ran {
    host.weft_in(&Project::new().script("tv.rhai", script), &[&["deploy", "tv"], options].concat())
}

fn steps(host: &Host) -> Value {
    let history = host.detail("tv")["history"].take();
    history.as_array().unwrap().iter().rev().map(|event| json!([event["action"], event["percent"]])).collect()
}

#[test]
fn a_good_release_goes_live_in_steps_though_its_first_judge_dies() {
    let store = Store::etcd(1);
    let (a, b) = (store.empty_node("a"), store.empty_node("b"));
    assert!(a.deploy("tv", "one", &["--rollout", "1h"]).succeeded().stderr.contains("goes live at once"));
    let printed = std::thread::scope(|scope| {
        let command = scope.spawn(|| a.deploy("tv", "two", &["--rollout", "1s"]));
        under_load(&[&b], || {
            eventually("the second step begins", || {
                b.detail("tv")["canary"]["percent"] != 5 && steps(&b)[2].is_array()
            });
            a.signal("KILL");
            command.join().unwrap().succeeded().stdout
        })
    });
    assert!(printed.contains("for 50% of requests") && printed.contains("is live"), "{printed}");
    assert_eq!(b.says("/tv"), "two");
    assert_eq!(steps(&b), json!([["deploy", null], ["canary", 5], ["canary", 25], ["canary", 50], ["promote", null]]));
    let history = b.detail("tv")["history"].take();
    assert!((0..3).all(|event| history[event]["figures"]["canary"]["requests"].as_u64().unwrap() >= 50), "{history}");
}

#[test]
fn a_release_that_fails_refuses_or_dawdles_on_another_node_is_withdrawn() {
    let store = Store::etcd(1);
    let (a, b) = (store.empty_node("a"), store.empty_node("b"));
    a.deploy("tv", "one", &[]).succeeded();
    let (refusing, slow) = ("fn GET(req) { response(1).status(404) }", "fn GET(req) { timer(300) }");
    for (script, cause) in [(FAILING, "with 5xx"), (refusing, "with 4xx"), (slow, "slower")] {
        under_load(&[&b], || deploy(&a, script, &["--rollout", "1h"]).failed_with(&["is withdrawn", cause]));
        let detail = a.detail("tv");
        assert_eq!((&detail["canary"], b.says("/tv")), (&Value::Null, "one".into()));
        assert!(detail["history"][0]["figures"]["worse"].as_str().unwrap().contains(cause));
        assert!(a.weft(&["releases", "tv"]).stdout.contains(cause));
    }
}

#[test]
fn a_rollout_needs_no_command_outlasts_a_restart_and_waits_for_requests() {
    let host = Project::new().serve();
    host.deploy("tv", "one", &[]).succeeded();
    let upload = json!({ "files": { "tv.rhai": saying("two") }, "rollout_ms": 0 });
    host.admin("POST", "/api/apps/tv/releases").json(upload).send().expect(200);
    let project = host.project.clone();
    host.stop();
    let host = project.serve();
    assert!(host.weft(&["status"]).stdout.contains("rollout 5%"));
    under_load(&[&host], || eventually("it is live", || host.detail("tv")["live"]["action"] == "promote"));
    host.comes_to_say("/tv", "two");
}

#[test]
fn a_rollout_ends_by_hand() {
    let host = Project::new().serve();
    host.deploy("tv", "one", &[]).succeeded();
    for (command, code, word) in [("rollback", 1, "one"), ("promote", 0, "two")] {
        std::thread::scope(|scope| {
            let rollout = scope.spawn(|| host.deploy("tv", "two", &["--rollout", "1h"]));
            eventually("it has begun", || host.detail("tv")["canary"].is_object());
            host.weft(&[command, "tv"]).succeeded();
            assert_eq!((rollout.join().unwrap().code, host.says("/tv")), (code, word.into()));
        });
    }
}

#[test]
fn the_command_gives_up_when_the_store_goes_back_to_before_the_rollout() {
    let mut store = Store::etcd(1);
    let a = store.empty_node("a");
    a.deploy("tv", "one", &[]).succeeded();
    let (key, backup) = store.cluster().dump().into_iter().find(|(key, _)| key == "/weft/head/apps/tv").unwrap();
    let project = Project::new().script("tv.rhai", &saying("two"));
    let mut command = project.command(&["deploy", "tv", "--rollout", "1h", "--timeout", "1s", "--host", &a.admin_url]);
    let rollout = Host::spawn(&project, &mut command);
    rollout.wait_for_log("is the canary");
    store.cluster().put(&key, backup.as_bytes());
    rollout.wait_for_log("no node has the rollout");
    assert_eq!(rollout.wait(), 1);
}

#[test]
fn promote_refuses_a_failing_canary_and_another_than_the_one_named() {
    let store = Store::etcd(1);
    let (a, b) = (store.empty_node("a"), store.empty_node("b"));
    a.deploy("tv", "one", &[]).succeeded();
    let live = a.release("/tv");
    for percent in ["100", "50"] {
        deploy(&a, FAILING, &["--canary", percent]).succeeded();
        (0..21).for_each(|_| eventually("the canary answers", || b.get("/tv").status == 500));
        a.weft(&["promote", "tv"]).failed_with(&["clearly worse", "21 of 21", "--force"]);
    }
    a.weft(&["status", "--check"]).failed_with(&["the canary does clearly worse"]);
    a.weft(&["promote", "tv", &live, "--force"]).failed_with(&["the canary is release"]);
    let canary = a.detail("tv")["canary"]["release"].take();
    a.weft(&["promote", "tv", &canary.as_str().unwrap()[..6], "--force"]).succeeded();
    assert_eq!(b.release("/tv"), canary);
}

#[test]
fn a_rollout_is_withdrawn_if_a_node_that_joins_cannot_load_it() {
    let store = Store::etcd(1);
    let a = store.node(&Project::new().config("[apps.tv]\nvars = { word = 'two' }"), "a");
    a.deploy("tv", "one", &[]).succeeded();
    std::thread::scope(|scope| {
        let rollout = scope.spawn(|| deploy(&a, "fn GET(req) { vars::word }", &["--rollout", "1h"]));
        eventually("it has begun", || a.detail("tv")["canary"].is_object());
        let _lacking = store.empty_node("lacking");
        rollout.join().unwrap().failed_with(&["is withdrawn", "on node lacking"]);
    });
}
