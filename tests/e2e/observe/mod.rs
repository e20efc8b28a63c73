//! Metrics, traces, logs and the console.

mod console;
mod fleet;
mod logs;
mod metrics;
mod otlp;
mod scoping;
mod traces;

use serde_json::{Value, json};

use crate::support::{Answer, Backend, Host, Project, Ran, wait_for};

const ROW: &str = "fn GET(req) {
    from([1, 2, 3]).flat_map_ordered(|id| zip(
        videos::get(id),
        stars::get(id),
        |video, stars| [video.id, stars.count])).to_list()
}";

/// The app `tv` calls `videos`, which is batched and cached, and `stars`, which always falls back.
/// The app `pay` calls `bank`.
fn shop() -> (Project, Backend) {
    let backend = Backend::start(|call| match call.path.split(['/', '?']).nth(1).unwrap() {
        "videos" => Answer::json(json!([{ "id": 1 }, { "id": 2 }, { "id": 3 }])),
        "bank" => Answer::json(json!({ "card": "body-of-the-reply" })),
        _ => Answer::empty(503),
    });
    let config = format!(
        r#"
        defaults = {{ url = "{}", timeout = "9s", forward_headers = ["authorization"] }}
        [services.videos.calls.get]
        path = "/videos/{{id}}"
        batch = {{ path = "/videos?ids={{id}}", param = "id", key = "id" }}
        cache = {{ ttl = "1h" }}
        [services.stars.calls.get]
        path = "/stars/{{id}}"
        fallback = {{ count = 0 }}
        breaker = false
        [services.bank.calls.charge]
        method = "POST"
        path = "/bank/{{account}}"
        "#,
        backend.url
    );
    let project = (Project::new().config(&config).script("tv/row/{user}.rhai", ROW))
        .script("tv/broken.rhai", "fn GET(req) {\n    throw `no ${req.query.why}`;\n}")
        .script("tv/say.rhai", "fn GET(req) { log::info(req.query.text); 1 }")
        .script("pay.rhai", r#"fn POST(req) { log::info("paying"); bank::charge(req.query.account, req.body) }"#);
    (project, backend)
}

/// Runs a command against this host.
fn command(host: &Host, args: &[&str]) -> Ran {
    Ran::from(host.project.command(args).env("WEFT_HOST", &host.admin_url))
}

/// A request is recorded once its answer is out, so the client can be quicker.
fn trace(host: &Host, id: &str) -> Value {
    let find = || host.admin("GET", &format!("/api/traces?id={id}")).send().expect(200).json()["items"].get(0).cloned();
    wait_for("the request is recorded", find)
}
