//! Figures say what they cover, trouble comes first, and things can be found.

use serde_json::json;

use super::{command, deploy};
use crate::support::{Answer, Backend, Browser, Host, Project, eventually};

#[test]
fn figures_show_what_is_wrong() {
    let backend = Backend::start(|_| Answer::empty(200).after_ms(5000));
    let config = "[services.Slow.calls.get]\npath = '/'\ntimeout = '300ms'\nbreaker = false";
    let project = Project::new().config(&format!("defaults.url = '{}'\n{config}", backend.url));
    let host = project.script("waits.rhai", "fn GET(req) { Slow::get().on_error_return(0) }").serve();
    let browser = Browser::signed_in(&host);

    // A busy machine makes timers late, but not all of them.
    browser.fill("[type=search]", "sLOW");
    eventually("the p99 is near the timeout", || {
        host.get("/waits");
        let p99 = browser.text("[data-call='Slow::get'] dl > :last-child dd");
        p99.trim_end_matches(" ms").parse().is_ok_and(|millis| (300..400).contains(&millis))
    });

    a_canary_is_compared_over_its_own_span(&host, &browser);
    a_rollout_shows_its_steps(&host, &browser);
    apps_and_log_lines_can_be_found(&host, &browser);
}

#[test]
fn an_app_s_page_shows_what_was_shed_and_why() {
    let project = Project::new().config("limits.max_in_flight = 1").script("calm.rhai", "fn GET(req) { 1 }");
    let host = project.script("feed.rhai", "fn GET(req) { sse(never()) }").serve();
    let browser = Browser::signed_in(&host);
    browser.visit("apps/feed");
    let _open = host.request("GET", "/feed").stream();
    for refused in ["1", "2"] {
        host.get("/feed").expect(503);
        browser
            .wait_for_exactly(".shedding td", &format!("Too many requests were in flight (max_in_flight)\n{refused}"));
    }

    browser.visit("apps/calm");
    browser.wait_for(".endpoints", "/calm");
    assert_eq!(browser.text(".shedding"), "");
}

/// Asks until this release has answered so many times.
fn ask(host: &Host, path: &str, release: &str, times: usize) {
    for _ in 0..times {
        while host.get(path).header("x-weft-release") != release {}
    }
}

fn a_canary_is_compared_over_its_own_span(host: &Host, browser: &Browser) {
    let failing = |when: &str| format!(r#"if req.query.fail == "{when}" {{ throw "no" }} 1"#);
    let cell = |release: &str, column: &str| format!(".serving [data-release='{release}'] [data-label='{column}']");
    let live = deploy(host, "tv", &failing("live"), json!({}));
    ask(host, "/tv", &live, 500);
    ask(host, "/tv?fail=live", &live, 20);
    let canary = deploy(host, "tv", &failing("canary"), json!({ "canary": 50 }));
    ask(host, "/tv", &canary, 9);
    ask(host, "/tv?fail=canary", &canary, 1);
    browser.visit("apps/tv");
    browser.wait_for_exactly(&cell(&canary, "Errors"), "10%");
    assert!(["0%", "–"].contains(&&*browser.text(&cell(&live, "Errors"))));

    ask(host, "/tv?fail=canary", &canary, 5);
    deploy(host, "web", r#"throw "no""#, json!({}));
    host.get("/web").expect(500);
    deploy(host, "aaa", "1", json!({}));
    browser.visit("apps");
    browser.wait_for_exactly(".apps tbody a", "tv\nweb\naaa\nwaits");
    browser.wait_for("[data-app=tv] .badge.bad", "canary failing");
    browser.wait_for("[data-app=web] .badge.bad", "failing 100%");

    let refusing = deploy(host, "tv", "response(1).status(404)", json!({ "canary": 50 }));
    ask(host, "/tv", &refusing, 60);
    browser.wait_for("[data-app=tv] .badge.bad", "canary 4xx 100%");
    browser.visit("apps/tv");
    let endpoint = format!(".endpoints[data-release='{refusing}'] [data-route='/tv'] [data-label='4xx']");
    browser.wait_for_exactly(&endpoint, "100%");
    browser.wait_for("[name=promote]", "Promote anyway");

    // The live release's counts go on after a canary ends, and so keep their start.
    let start = browser.time_in(".endpoints .since").unwrap();
    command(host, &["rollback", "tv"]).succeeded();
    browser.wait_for_exactly(".serving h2", "Live");
    assert_eq!(browser.time_in(".serving .since"), Some(start));
    assert_ne!(browser.text(&cell(&live, "Errors")), "0%");
}

fn a_rollout_shows_its_steps(host: &Host, browser: &Browser) {
    let release = deploy(host, "aaa", r#"if req.query.fail == "1" { throw "no" } 2"#, json!({ "rollout_ms": 3000 }));
    browser.visit("apps/aaa");
    browser.wait_for(".rollout [data-share='5']", "50 requests to go");
    ask(host, "/aaa", &release, 50);
    browser.wait_for(".rollout [data-share='5']", "passed");
    browser.wait_for(".rollout [data-share='25']", "running");
    eventually("it is withdrawn", || {
        (0..40).for_each(|_| drop(host.get("/aaa?fail=1")));
        browser.text(".rollout [data-share='25']").contains("withdrawn")
    });
    browser.wait_for_exactly(".rollout [data-share='25'] [data-label=Errors]", "100% / 0%");
    browser.wait_for(".history tbody tr:first-child", "withdrawn");
}

fn apps_and_log_lines_can_be_found(host: &Host, browser: &Browser) {
    browser.visit("apps/nonesuch");
    browser.wait_for("main", "There is no app named nonesuch");
    browser.visit("apps/web/0123/4567");
    browser.wait_for(".detail", "no release `0123`");

    deploy(host, "web", r#"log::info("chatter"); log::warn("trouble"); 1"#, json!({}));
    host.get("/web").expect(200);
    browser.wait_for(".log", "chatter");
    browser.click(".logs [name=warn]");
    browser.wait_for(".log", "trouble");
    assert!(!browser.text(".log").contains("chatter"));

    host.admin("DELETE", "/api/apps/web").send().expect(200);
    browser.visit("apps?filter=WE");
    browser.wait_for_exactly(".apps tbody :is(a, .badge)", "web\nremoved");
    browser.click(".apps a");
    browser.wait_for(".bar > [name=rollback]", "Bring back");
    browser.click(".bar > [name=rollback]");
    browser.confirm();
    eventually("the app is back", || host.get("/web").status == 200);
}
