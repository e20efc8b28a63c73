//! A fleet with TLS on its admin addresses and three etcd members, in which one part after another fails.

use std::fs;

use crate::support::{Answer, Backend, Browser, Etcd, Host, Project, Ran, TOKEN, certify, eventually};

struct Fleet {
    etcd: Etcd,
    /// Has the certificates, and is where commands run.
    home: Project,
}

impl Fleet {
    fn node(&self, project: &Project, name: &str) -> Host {
        let [cert, key, ca] = ["cert.pem", "key.pem", "ca.pem"].map(|file| self.home.path(file).display().to_string());
        let tls = ["--admin-cert", &cert, "--admin-key", &key, "--admin-ca", &ca];
        fs::create_dir_all(project.path("scripts")).unwrap();
        project.serve_with(
            &[&tls[..], &["--fleet", &self.etcd.endpoints(), "--node", name, "--scripts", "scripts"]].concat(),
        )
    }

    fn run(&self, host: &Host, args: &[&str]) -> Ran {
        self.home.run(&[args, &["--host", &host.admin_url, "--admin-ca", "ca.pem"]].concat()).succeeded()
    }
}

#[test]
fn a_fleet_is_shown_whole_and_its_gaps_are_named() {
    let backend = Backend::start(|_| Answer::json(1));
    let config = format!("[services.videos]\nurl = '{}'\ntimeout = '9s'\ncalls.get.path = '/'\n", backend.url);
    let with_vars = format!("{config}[apps.tv]\nvars.word = 'new'\n");
    let mut fleet = Fleet { etcd: Etcd::start(3), home: Project::new() };
    certify(&fleet.home, "127.0.0.1");
    let (a, b) = (fleet.node(&Project::new().config(&config), "a"), fleet.node(&Project::new().config(&config), "b"));
    fleet.home.script("tv/index.rhai", "fn GET(req) { videos::get() }");
    fleet.run(&a, &["deploy", "tv"]);
    let browser = Browser::signed_in(&a);
    assert_eq!(browser.run("return location.protocol"), "https:");

    browser.wait_for("main", "on 2 nodes");
    browser.click("[data-call='videos::get'] a");
    eventually("only b's share has calls", || {
        b.get("/tv").expect(200);
        let [of_a, of_b] = ["a", "b"].map(|node| browser.text(&format!("[data-node={node}] [data-label=Calls]")));
        of_a == "0" && of_b != "0" && browser.text(".tile dl > :nth-child(2) dd") == "0%"
    });

    for (host, word) in [(&a, "first"), (&b, "second")] {
        host.project.script("broken.rhai", &format!("fn GET(req) {{ {word} }}"));
    }
    browser.visit("apps/broken");
    browser.wait_for_exactly(".problems :is(p > span.muted, mark)", " on a\nfirst\n on b\nsecond");

    // While b is away, a release goes live that b's config cannot load.
    let of_b = b.project.clone();
    b.stop();
    a.project.config(&with_vars);
    fleet.home.script("tv/added.rhai", "fn GET(req) { vars::word }");
    eventually("a takes the release", || {
        fleet.home.run(&["deploy", "tv", "--host", &a.admin_url, "--admin-ca", "ca.pem"]).code == 0
    });
    let b = fleet.node(&of_b, "b");
    (0..3).for_each(|_| drop(b.get("/tv").expect(200)));
    browser.open(&format!("{}/#token={}", b.admin_url, TOKEN));
    browser.visit("apps/tv");
    browser.wait_for(".serving tbody tr:last-child", "still on b");
    browser.wait_for_exactly(".serving tbody tr:last-child [data-label=Requests]", "3");
    browser.wait_for(".endpoints:has(.badge.good)", "/tv/added");
    browser.visit("fleet");
    browser.wait_for(".summary", "1 of 2 nodes behind");
    browser.wait_for("[data-node=b]", "differs");

    the_config_is_rolled_back(&fleet, &a, &browser, &with_vars);

    let leader = fleet.etcd.leader().unwrap();
    fleet.etcd.kill(leader);
    browser.visit("fleet");
    browser.wait_for(".summary .good", "2 nodes, up to date");

    fleet.etcd.kill_all();
    browser.wait_for(".doubts", "Partial: the store is unavailable");
    browser.wait_for(".summary", "partial list");
    assert_eq!(browser.text(".summary .good"), "");
    browser.visit("apps/tv");
    browser.click(".bar > [name=rollback]");
    browser.confirm();
    browser.wait_for(".toast .bad", "store");
    fleet.etcd.resume();
    browser.wait_until_gone(".toast .notice, .doubts p");

    browser.visit("fleet");
    browser.wait_for(".summary .good", "2 nodes, up to date");
    a.signal("KILL");
    browser.wait_for("[data-node=a]", "not answering");
    eventually("the node is lost, and the fleet never looks well", || {
        let summary = browser.text(".summary");
        assert!(!summary.contains("up to date"), "{summary}");
        summary.contains("1 of 2 nodes lost")
    });
    browser.visit("services");
    browser.wait_for(".doubts", "1 node lost: a");
}

#[test]
fn a_stored_config_that_is_damaged_is_named() {
    let project = Project::new().config("# Nothing is set.\n");
    let host = project.serve();
    project.run(&["config", "deploy", "--host", &host.admin_url]).succeeded();
    host.stop();
    fs::remove_dir_all(project.path(".weft/lone/store/releases/_config")).unwrap();
    fs::remove_file(project.path(".weft/lone/stored-config.json")).unwrap();

    let host = project.serve();
    let browser = Browser::signed_in(&host);
    browser.visit("fleet");
    browser.wait_for(".summary", "1 of 1 node without the store's config");
    browser.wait_for(".problems", "The store's config is not in use: release");
    browser.wait_for(".problems", "is damaged");
}

fn the_config_is_rolled_back(fleet: &Fleet, host: &Host, browser: &Browser, config: &str) {
    for (text, why) in [(config.to_owned(), "Share one config"), (config.replace("9s", "8s"), "Wait less")] {
        fleet.home.config(&text);
        fleet.run(host, &["config", "deploy", "--message", why]);
    }
    browser.click("nav [href='#/config']");
    browser.wait_for("main .bar", "on 2 of 2 nodes");
    browser.wait_for_exactly(".history td[data-label=Why]", "Wait less\nShare one config");
    browser.click("[data-version='2'] a");
    browser.wait_for(".diff .good", "timeout = '8s'");
    browser.click(".bar > [name=rollback]");
    browser.confirm();
    browser.wait_for("[data-version='3']", "rollback");
    assert!(fleet.run(host, &["config", "show"]).stdout.contains("timeout = '9s'"));
}
