use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use serde_json::Value;

use super::{command, shop};
use crate::{
    clients::{send_raw, until_closed},
    support::{Project, eventually, wait_for},
};

const UNRULY: &str = "/tv/say?text=one%0Atwo%1B%5B2J%22";

#[test]
fn a_log_line_stays_one_line_of_text() {
    let host = shop().0.serve();
    let id = host.get(UNRULY).expect(200).header("x-request-id").to_owned();
    host.wait_for_log(&format!(r#"INFO  one\ntwo\u{{1b}}[2J" app=tv request_id={id}"#));
    host.get("/tv/broken?why=way").expect(500);

    let all = command(&host, &["logs", "tv"]).succeeded().stdout;
    assert!(all.contains(r"one\ntwo\u{1b}[2J") && all.contains("ERROR tv/broken.rhai:2: no way"), "{all}");
    assert_eq!(command(&host, &["logs", "tv", "--request", &id]).stdout.lines().count(), 1);
    let last: Value = serde_json::from_str(&command(&host, &["logs", "tv", "-n", "1", "--json"]).stdout).unwrap();
    assert_eq!(last["level"], "error");
    assert!(!command(&host, &["logs", "pay"]).stdout.contains("two"));
}

#[test]
fn json_logs_are_an_object_a_line() {
    let host = shop().0.serve_with(&["--log-format", "json"]);
    let id = host.get(UNRULY).header("x-request-id").to_owned();
    let line = wait_for("it is logged", || host.log().lines().find(|line| line.contains(&id)).map(str::to_owned));
    let line: Value = serde_json::from_str(&line).unwrap();
    let fields = ["level", "target", "app", "request_id", "message"].map(|name| line[name].as_str().unwrap());
    assert_eq!(fields, ["info", "script", "tv", &id, "one\ntwo\x1b[2J\""]);
}

#[test]
fn a_failing_endpoint_cannot_flood_the_log_or_silence_its_app() {
    let script = r#"fn GET(req) { throw "again" } fn POST(req) { log::info("still heard"); }"#;
    let host = Project::new().script("t.rhai", script).serve();
    let burst =
        "GET /t HTTP/1.1\r\nhost: x\r\n\r\n".repeat(250) + "POST /t HTTP/1.1\r\nhost: x\r\nconnection: close\r\n\r\n";
    let mut bursts = 0;
    eventually("lines are dropped", || {
        until_closed(send_raw(&host, &burst));
        bursts += 1;
        host.log().contains("the rest of that second's are dropped")
    });
    eventually("every burst's last line is logged", || host.log().matches("still heard").count() == bursts);
    assert!(host.log().matches("again").count() < 250 * bursts);
}

#[test]
fn a_misspelt_level_is_refused() {
    let ran = Project::new().run(&["serve", "--log", "verbose"]);
    assert!(ran.code == 2 && ran.stderr.contains("warn, info, debug"), "{ran:?}");
}

#[test]
fn following_shows_each_line_once() {
    let host = shop().0.serve();
    host.get("/tv/say?text=said-0");
    let mut follow = host.project.command(&["logs", "tv", "--follow", "--host", &host.admin_url]);
    let mut follower = follow.stdout(Stdio::piped()).spawn().unwrap();
    let (sender, lines) = std::sync::mpsc::channel();
    let printed = BufReader::new(follower.stdout.take().unwrap()).lines().map_while(Result::ok);
    std::thread::spawn(move || printed.filter(|line| line.contains("said-")).try_for_each(|line| sender.send(line)));
    let seen = Vec::from_iter((1..=3).map(|next| {
        let line = lines.recv_timeout(crate::support::PATIENCE).unwrap_or_default();
        host.get(&format!("/tv/say?text=said-{next}"));
        line
    }));
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(seen.iter().enumerate().all(|(index, line)| line.contains(&format!("said-{index} "))), "{seen:?}");
}
