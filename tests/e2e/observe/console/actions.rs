//! An action hits only what the user saw, once, and leaves the user's place as it was.

use std::sync::{Arc, Barrier};

use serde_json::json;

use super::{command, deploy};
use crate::support::{Answer, Backend, Browser, Host, Key, Project, eventually};

#[test]
fn actions_hit_what_was_seen_and_only_once() {
    let gate = Arc::new(Barrier::new(2));
    let backend = Backend::start({
        let gate = gate.clone();
        move |call| {
            if call.path == "/slow" {
                gate.wait();
            }
            Answer::json(json!({ "card": format!("answer of {}", call.path), "padding": "x".repeat(4000) }))
        }
    });
    let config = format!(
        "defaults = {{ url = '{}', timeout = '25s' }}\n\
         services.bank.calls = {{ first.path = '/first', second.path = '/second', slow.path = '/slow' }}",
        backend.url
    );
    let project = Project::new().config(&config).script("pay/first.rhai", "fn PUT(req) { bank::first() }");
    project.script("pay/second.rhai", "fn PUT(req) { bank::second() }");
    let host = project.script("pay/slow.rhai", "fn PUT(req) { bank::slow() }").serve();
    let browser = Browser::signed_in(&host);

    changes_name_the_version_that_was_seen(&host, &browser);
    focus_stays_with_its_row(&host, &browser);
    a_request_is_sent_once_and_shown_with_its_own_waterfall(&browser, &backend, &gate);

    browser.send("/pay/first");
    browser.wait_for(".answer", "answer of /first");
    browser.click("header button");
    browser.sign_in(command(&host, &["token", "create", "--app", "tv"]).succeeded().stdout.trim());
    browser.visit("requests/twice");
    browser.wait_for(".detail", "No node has this request");
    let typed = "[...document.querySelectorAll('input, textarea')].map((field) => field.value)";
    let page = browser.run(&format!("return document.body.textContent + {typed}")).to_string();
    assert!(!["pay", "bank::", "answer of", "x-request-id"].iter().any(|text| page.contains(text)), "{page}");
}

#[test]
fn the_list_of_requests_holds_still_under_a_mouse_but_not_after_a_tap() {
    let host = Project::new().script("tv/{name}.rhai", "fn GET(req) { 1 }").serve();
    let (browser, row) = (Browser::signed_in(&host), ".requests tbody tr");
    host.get("/tv/tapped");
    browser.visit("requests");
    browser.tap(row);
    browser.wait_for(".detail h3", "/tv/tapped");
    // The panel has pushed the list down. The second tap moves nothing, so `:hover` stays on the row.
    browser.tap(row);
    browser.wait_for(&format!("{row}:hover"), "/tv/tapped");
    host.get("/tv/later");
    browser.wait_for(".requests tbody:hover", "/tv/later");
    assert_eq!(browser.text(".held"), "");

    browser.point_at(row, 0);
    browser.wait_for(".held", "paused");
}

fn focused(browser: &Browser, expression: &str) -> serde_json::Value {
    browser.run(&format!("return document.activeElement.{expression}"))
}

fn changes_name_the_version_that_was_seen(host: &Host, browser: &Browser) {
    let app = || host.admin("GET", "/api/apps/tv").send().json();
    let refused = || {
        browser.confirm();
        browser.wait_for(".toast .bad", "version");
        browser.press(Key::Escape);
        browser.wait_until_gone(".toast .notice, [aria-disabled]");
    };
    deploy(host, "tv", "1", json!({}));
    let seen = deploy(host, "tv", "2", json!({ "canary": 10 }));
    browser.visit("apps/tv");
    browser.click("[name=promote]");
    assert!(browser.question().contains(&seen));
    let unseen = deploy(host, "tv", "3", json!({ "canary": 10 }));
    refused();
    assert_eq!(app()["canary"]["release"], unseen);

    browser.wait_for(".serving", &unseen);
    browser.click(".bar > [name=rollback]");
    assert!(browser.question().starts_with(&format!("End the canary {unseen}")));
    let hotfix = deploy(host, "tv", "4", json!({}));
    refused();
    assert_eq!(app()["live"]["release"], hotfix);

    deploy(host, "tv", "5", json!({ "canary": 10 }));
    browser.wait_for(".bar > [name=rollback]", "End canary");
    browser.click(".bar > [name=rollback]");
    browser.confirm();
    browser.wait_for_exactly("[data-version='6'] [data-label=Change]", "end canary");
    assert_eq!(focused(browser, "tagName"), "MAIN");
    browser.wait_until_gone(".toast .notice, [aria-disabled]");

    // The dialog holds up the second click, which then comes as a double click's does.
    let second_click = "dispatchEvent(new MouseEvent('click', { detail: 2, bubbles: true }))";
    browser.click(".bar > [name=rollback]");
    browser.confirm();
    browser.wait_for("[data-version='7']", "rollback");
    browser.wait_until_gone("[aria-disabled]");
    browser.run(&format!("window.asked = 0; window.dialog = confirm; window.confirm = () => ++asked; document.querySelector('[name=rollback]').{second_click}"));
    assert_eq!((browser.run("window.confirm = dialog; return asked"), app()["version"].take()), (json!(0), json!(7)));
}

fn focus_stays_with_its_row(host: &Host, browser: &Browser) {
    browser.run("document.querySelector(`[data-version='4'] button`).focus()");
    deploy(host, "tv", "6", json!({}));
    browser.wait_for("[data-version='8']", "deploy");
    assert_eq!(focused(browser, "closest('tr').dataset.version"), "4");

    browser.press(Key::Tab);
    browser.press(Key::Enter);
    browser.wait_for(".detail:focus .diff", "{ 4 }");
    browser.press(Key::Escape);
    browser.wait_until_gone(".detail");
    assert_eq!(focused(browser, "closest('tr').dataset.version"), "4");

    host.get("/tv/chosen");
    browser.visit("requests");
    browser.wait_for(".requests tbody", "/tv/chosen");
    browser.run("document.querySelector('.look-up button').focus()");
    browser.press(Key::Tab);
    browser.wait_for(".requests a:focus", "/tv/chosen");
    let polls = || {
        browser
            .run("return performance.getEntriesByType('resource').filter(({ name }) => name.includes('traces')).length")
            .as_u64()
    };
    (0..40).for_each(|_| drop(host.get("/tv/later")));
    browser.run("performance.clearResourceTimings()");
    eventually("the list is fetched again", || polls() >= Some(2));
    browser.press(Key::Enter);
    browser.wait_for(".detail h3", "/tv/chosen");
    browser.wait_for(".requests tbody", "/tv/later");
}

fn a_request_is_sent_once_and_shown_with_its_own_waterfall(browser: &Browser, backend: &Backend, gate: &Barrier) {
    browser.click(".send option:nth-child(3)");
    browser.click(".send summary");
    browser.fill("[name=headers]", "x-request-id: twice\naccept-encoding: gzip");
    browser.fill("[name=path]", "https://shop.example/pay/first#top");
    browser.point_at(".send .primary", 2);
    browser.wait_for(".answer", "content-encoding: gzip");
    browser.wait_for(".answer", "{\n  \"card\": \"answer of /first\",\n");
    browser.wait_until_gone("[aria-disabled]");
    assert_eq!(backend.paths(), ["/first"]);

    browser.send("/pay/second");
    browser.wait_for(".answer", "answer of /second");
    assert_eq!(browser.text(".waterfall b"), "bank::second");

    browser.wait_until_gone("[aria-disabled]");
    browser.send("/pay/slow");
    browser.click(".send [aria-disabled]");
    browser.click("nav [href='#/fleet']");
    browser.wait_for("h1", "Fleet");
    gate.wait();
    browser.wait_for(".toast", "PUT /pay/slow was answered with 200");
    assert_eq!(browser.run("return location.hash"), "#/fleet");
    assert_eq!(backend.paths(), ["/first", "/second", "/slow"]);

    browser.visit("requests");
    browser.wait_for("[name=headers]", "x-request-id: twice");
    browser.wait_until_gone("[aria-disabled]");
}
