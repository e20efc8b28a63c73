//! `validate`, the checks of shapes, `weft openapi` and `weft diff`.

use std::{
    fs,
    os::unix::fs::symlink,
    path::Path,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use serde_json::{Value, json};

use crate::{
    samples::{be_patient, demo},
    support::{Fate, Project, Ran, relay},
};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_exchange_holds() {
    let mut command = Command::new("python3");
    command.args(["-B", "run.py", env!("CARGO_BIN_EXE_weft"), "shapes.toml"]);
    Ran::from(command.current_dir(Path::new(ROOT).join("tests/cases/exchanges"))).succeeded();
}

#[test]
fn a_repeated_name_fills_an_array_and_a_form_is_converted() {
    let script = r#"const S = #{ ids: ["integer"], "on?": "boolean" };
        fn GET(req) { validate(req.query, S) }
        fn POST(req) { validate(req.body, S) }"#;
    let host = Project::new().script("t.rhai", script).serve();
    assert_eq!(host.get("/t?ids=2&on=true&ids=1").json(), json!({ "ids": [2, 1], "on": true }));
    let form = host.request("POST", "/t").header("content-type", "application/x-www-form-urlencoded");
    assert_eq!(form.body("ids=2&ids=3&on=").send().json(), json!({ "ids": [2, 3] }));
    let refusal = host.get("/t?ids=2&ids=x").expect(422).json();
    assert_eq!(refusal["details"], json!({ "errors": [{ "path": "/ids/1", "message": "must be an integer" }] }));
}

#[test]
fn the_description_has_inputs_answers_and_refusals() {
    let guard = r#"fn handle(req, next) {
        next(req + #{ user: req.headers["X-User"] ?? abort(401, "who?") }).map(|answer| answer.header("x", 1))
    }"#;
    let item = r#"
        fn PUT(req) {
            let id = validate(req.params.id, "integer");
            let query = validate(req.query, #{ mode: "string", "page?": shape("integer", #{ minimum: 1 }) });
            let item = validate(req.body, #{ name: "string" });
            if id == 0 { abort(409, "taken") }
            response(item + #{ id: id, by: req.user, any: req.claims }).status(201)
        }
        fn GET(req) { sse(interval(10).map(|n| event("tick", #{ n: n, q: req.query.q }))) }
        fn DELETE(req) { }"#;
    let project = Project::new().script("t/_middleware.rhai", guard).script("t/{id}.rhai", item);
    let document: Value = serde_json::from_str(&project.run(&["openapi"]).succeeded().stdout).unwrap();
    let (item, text, integer) =
        (&document["paths"]["/t/{id}"], json!({ "type": "string" }), json!({ "type": "integer" }));
    let parameters = json!([
        { "name": "id", "in": "path", "required": true, "schema": integer },
        { "name": "mode", "in": "query", "required": true, "schema": text },
        { "name": "page", "in": "query", "required": false, "schema": { "type": "integer", "minimum": 1 } },
        { "name": "x-user", "in": "header", "required": false, "schema": text },
    ]);
    assert_eq!(item["put"]["parameters"], parameters);
    let body = json!({ "type": "object", "required": ["name"], "properties": { "name": text } });
    assert_eq!(
        item["put"]["requestBody"],
        json!({ "required": true, "content": { "application/json": { "schema": body } } })
    );
    let statuses =
        |method: &str| Vec::from_iter(item[method]["responses"].as_object().unwrap().keys().cloned()).join(" ");
    assert_eq!([statuses("put"), statuses("delete")], ["201 401 409 422 default", "204 401 default"]);
    let answer = &item["put"]["responses"]["201"]["content"]["application/json"]["schema"]["properties"];
    assert_eq!(*answer, json!({ "any": {}, "by": text, "id": integer, "name": text }));
    let event = &item["get"]["responses"]["200"]["content"]["text/event-stream"]["schema"]["properties"];
    assert_eq!(*event, json!({ "n": integer, "q": { "anyOf": [text, { "type": "null" }] } }));
}

#[test]
fn diff_and_deploy_list_what_would_break_a_device() {
    let app = |shape: &str, answer: &str| {
        Project::new().script("t/{id}.rhai", &format!("fn POST(req) {{ validate(req.body, {shape}); {answer} }}"))
    };
    let (shape, answer) = (r#"#{ a: "integer" }"#, r#"#{ name: "x", n: 1, rows: [#{ id: 1 }], raw: req.claims }"#);
    let (host, old_route) = (Project::new().serve(), "fn GET(req) { 1 }");
    let weft = |project: &Project, command| project.run(&[command, "t", "--host", &host.admin_url]);
    let first = app(shape, answer).script("t/old/page.rhai", old_route);
    weft(&first, "diff").succeeded();
    weft(&first, "deploy").succeeded();

    let grown = app(r#"#{ a: "number", "b?": "string" }"#, &answer.replace("raw: req.claims", "raw: 1, more: 2"));
    weft(&grown.script("t/{any}/page.rhai", old_route), "diff").succeeded();

    let shape = r#"#{ a: shape("integer", #{ minimum: 1 }), b: "string" }"#;
    let broken = app(shape, r#"#{ title: "x", n: "1", rows: [#{ id: if req.id == "" { 1 } }], raw: 1 }"#);
    let list = [
        "GET /t/old/page: the route is gone",
        "POST /t/{id}: `a` in the body has a stricter `minimum`",
        "POST /t/{id}: `b` in the body is now required",
        "POST /t/{id}: `n` in the answer was an integer, and is now a string",
        "POST /t/{id}: `name` in the answer is gone",
        "POST /t/{id}: `rows[].id` in the answer was an integer, and is now an integer or null",
    ];
    // The host describes the app if there is no local config.
    for config in [None, Some("")] {
        config.inspect(|text| drop(broken.config(text)));
        let ran = weft(&broken, "diff").failed_with(&["6 changes"]);
        assert_eq!(Vec::from_iter(ran.stdout.lines().map(str::trim)), list);
    }
    let uploads = Arc::new(AtomicUsize::new(0));
    let counted = uploads.clone();
    let relayed = relay(&host.admin_url, move |piece| {
        counted.fetch_add(piece.starts_with("POST ").into(), SeqCst);
        Fate::Pass
    });
    let deployed = broken.run(&["deploy", "t", "--host", &relayed]).succeeded();
    assert_eq!(uploads.load(SeqCst), 1);
    assert!(list.iter().all(|line| deployed.stdout.contains(line)), "{}", deployed.stdout);
    weft(&broken, "diff").succeeded();
}

#[test]
fn diff_knows_that_a_rest_takes_longer_paths() {
    let host = Project::new().serve();
    let weft = |command: &str, routes: &[&str]| {
        let project = Project::new();
        routes.iter().for_each(|route| drop(project.script(&format!("t/{route}.rhai"), "fn GET(req) { 1 }")));
        project.run(&[command, "t", "--host", &host.admin_url])
    };
    weft("deploy", &["{a}/{b}"]).succeeded();
    weft("diff", &["{...rest}"]).succeeded();

    weft("deploy", &["{...rest}"]).succeeded();
    weft("diff", &["{...rest}", "{id}"]).succeeded();
    let cut = weft("diff", &["{rest}"]).failed_with(&["1 change"]);
    assert_eq!(cut.stdout.trim(), "GET /t/{rest}: the route no longer takes the rest of a path");
}

#[test]
fn a_client_is_generated_from_the_demo_and_its_answers_fit() {
    let (host, folder, _) = demo();
    be_patient(&host, &folder);
    let described = Ran::from(Project::new().command(&["openapi"]).current_dir(&folder)).succeeded().stdout;
    let (document, client): (Value, _) = (serde_json::from_str(&described).unwrap(), Project::new());
    for file in ["package.json", "use.ts", "fits.js"] {
        client.write(file, fs::read(Path::new(ROOT).join("tests/client").join(file)).unwrap());
    }
    let modules = Path::new(ROOT).join("target/test-client/node_modules");
    assert!(modules.exists(), "tests/run installs the client's libraries");
    symlink(modules, client.write("demo.json", described).path("node_modules")).unwrap();
    let node = |args: &str| Ran::from(Command::new("node").args(args.split(' ')).current_dir(client.path("")));
    node("node_modules/.bin/openapi-typescript demo.json -o demo.ts").succeeded();
    node("node_modules/.bin/tsc --strict --noEmit --skipLibCheck --module nodenext use.ts").succeeded();

    let mut samples = Vec::new();
    for (template, item) in document["paths"].as_object().unwrap() {
        for method in ["get", "put"].into_iter().filter(|method| item[method].is_object()) {
            let request = host.request(&method.to_uppercase(), &template.replace("{user}", "1").replace("{id}", "7"));
            let content = item[method]["responses"]["200"]["content"].as_object().unwrap();
            let (media_type, described) = content.iter().next().unwrap();
            assert_ne!(described["schema"], json!({}), "{method} {template}");
            let value = match (method, &**media_type) {
                ("put", _) => request.json(json!({ "position": 60 })).send().expect(200).json(),
                (_, "application/json") => request.send().expect(200).json(),
                _ => serde_json::from_str(request.stream().event().unwrap().rsplit("data: ").next().unwrap()).unwrap(),
            };
            let keys = ["paths", template, method, "responses", "200", "content", media_type, "schema"];
            let schema = String::from_iter(keys.map(|key| format!("/{}", key.replace('/', "~1"))));
            samples.push(json!({ "schema": schema, "value": value }));
        }
    }
    assert_eq!(samples.len(), 7);
    client.write("samples.json", json!(samples).to_string());
    node("fits.js demo.json samples.json").succeeded();
    samples[0]["value"] = json!({ "greeting": 1 });
    client.write("samples.json", json!(samples).to_string());
    node("fits.js demo.json samples.json").failed_with(&["must be string"]);
}

#[test]
fn a_call_is_held_to_its_spec_but_a_float_of_protobuf_may_be_divided() {
    let config = r#"
        [services.bookmarks]
        url = "http://127.0.0.1:1"
        openapi = "bookmarks.yaml"
        [services.prices]
        url = "http://127.0.0.1:1"
        proto = "prices.proto""#;
    let proto = r#"syntax = "proto3";
        message Price { double amount = 1; }
        service Prices { rpc Get(Price) returns (Price); }"#;
    let project = Project::new().config(config).write("prices.proto", proto);
    project.write("bookmarks.yaml", include_str!("../../scripts/_specs/bookmarks.yaml"));
    let check = |body: &str| project.script("t.rhai", &format!("fn PUT(req) {{ {body} }}")).run(&["check"]);
    check("bookmarks::save(1, 2, #{ positon: 3 })").failed_with(&["takes no `positon`", "did you mean `position`?"]);
    check("let body = #{}; bookmarks::save(1, 2, body)").failed_with(&["needs `position`"]);
    check("prices::get(#{}).await.amont").failed_with(&["did you mean `amount`?"]);
    check("let body = #{}; body[req.query.key] = 3; bookmarks::save(1, 2, body)").succeeded();
    check("prices::get(#{}).await.amount / 2").succeeded();
}
