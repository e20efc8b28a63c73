//! The command line's frame, `weft check` and `weft run`.

use crate::support::{Answer, Backend, Host, Project, Ran};

#[test]
fn wrong_usage_exits_with_2() {
    let project = Project::new();
    assert_eq!(project.run(&["frobnicate"]).code, 2);
    assert_eq!(project.run(&[]).code, 2);
    for address in ["8080", ":8080", "localhost", "localhost:http"] {
        assert_eq!(project.run(&["serve", "--listen", address]).code, 2);
        assert_eq!(project.run(&["serve", "--admin", address]).code, 2);
    }
    assert_eq!(project.run(&["serve", "--node", ""]).code, 2);
    assert_eq!(project.run(&["--version"]).code, 0);
}

#[test]
fn a_closed_output_ends_a_command_quietly() {
    let project = Project::new();
    for args in [
        &["init", "."][..],
        &["check"],
        &["test"],
        &["openapi"],
        &["definitions"],
        &["schema"],
        &["completions", "zsh"],
    ] {
        let closed = std::io::pipe().unwrap().1;
        assert_eq!(Ran::from(project.command(args).stdout(closed)).stderr, "", "{args:?}");
    }
    assert!(project.path(".gitignore").exists());
}

#[test]
fn an_empty_variable_is_unset_and_a_flag_takes_a_digit() {
    let project = Project::new().script("hello.rhai", HELLO);
    let names = ["LOWERING", "SCRIPTS", "CONFIG", "STATE", "FLEET", "NODE", "TLS_CERT", "GRACE", "LOG", "HOST", "JSON"];
    let unset = names.map(|name| (format!("WEFT_{name}"), ""));
    let host = Host::start(&project, project.command(&["serve"]).envs(unset.clone()));
    host.get("/hello").expect(200);
    Ran::from(project.command(&["token", "list"]).envs(unset)).succeeded();
    for (value, is_on) in [("1", true), ("true", true), ("0", false)] {
        let ran = Ran::from(project.command(&["token", "list"]).env("WEFT_JSON", value)).succeeded();
        assert_eq!(ran.stdout == "[]\n", is_on);
    }
}

#[test]
fn commands_take_an_app_as_a_shell_completes_it_and_name_one_that_is_unknown() {
    let project = Project::new().script("tv/index.rhai", HELLO);
    let host = project.serve();
    for command in ["deploy", "status", "releases", "logs"] {
        assert!(project.run(&[command, "tv/"]).succeeded().stdout.contains(host.get("/tv").header("x-weft-release")));
        assert_eq!(project.run(&[command, ""]).code, 2);
    }
    project.run(&["status", "phone"]).failed_with(&["no app `phone`"]);
    project.run(&["remove", "tv/"]).succeeded();
    assert!(project.run(&["status", "tv"]).succeeded().stdout.contains("`tv` is not live"));
}

#[test]
fn completions_name_the_commands() {
    let ran = Project::new().run(&["completions", "bash"]).succeeded();
    assert!(ran.stdout.contains("completions"));
}

const HELLO: &str = "/// Greets.\n///\n/// By name.\nfn GET(req) { `Hello, ${req.query.name}` }";

#[test]
fn check_prints_every_problem_with_its_place() {
    let project = Project::new().script("hello.rhai", HELLO);
    assert_eq!(project.run(&["check"]).succeeded().stdout, "ok: 1 endpoint in 1 app\n");
    project.script("a/lower.rhai", "\nfn get(req) { 1 }").script("a/arity.rhai", "fn POST() { 1 }");
    project.script("a/none.rhai", "fn helper() { 1 }").script("a/head.rhai", "fn HEAD(req) { 1 }");
    project.script("{app}.rhai", "fn GET(req) { 1 }").script("b.rhai", "fn GET(req) {\n    frobnicate()\n}");
    project.run(&["check"]).failed_with(&[
        "a/lower.rhai:2:4",
        "fn get(req) { 1 }",
        "write `fn GET(req)`",
        "`POST` has 0",
        "this file has no handler",
        "answered from `GET`",
        "{app}",
        "b.rhai:2",
    ]);
}

#[test]
fn check_takes_a_config_with_no_scripts_but_not_an_empty_folder() {
    assert_eq!(Project::new().config("[limits]").run(&["check"]).succeeded().stdout, "ok: 0 endpoints in 0 apps\n");
    Project::new().run(&["check"]).failed_with(&["scripts"]);
}

#[test]
fn the_public_address_is_told_from_the_admin_address() {
    let host = Project::new().serve();
    host.project.run(&["status", "--host", &host.url]).failed_with(&["--admin address"]);
}

#[test]
fn line_ends_change_nothing_and_invisible_spaces_are_named() {
    for end in ["\r\n", "\r"] {
        let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', end));
        let project = Project::new().config(&saved("# Ours\n[apps.t]\nvars.c = 1\n"));
        project.script("t.rhai", &saved("// Ours\nfn GET(req) { `a\nb${vars::c}` }\n"));
        assert_eq!(project.run(&["run", "/t"]).succeeded().stdout, r#""a\nb1""#);
    }
    Project::new().config("[limits]\ncpu =\u{a0}'1s'").run(&["check"]).failed_with(&["weft.toml:2", "U+00A0"]);
}

#[test]
fn a_helper_may_be_named_like_a_method() {
    Project::new().script("t.rhai", "fn post(id) { id }\nfn GET(req) { post(1) }").run(&["check"]).succeeded();
}

#[test]
fn what_cannot_start_says_so_in_one_line() {
    let project = Project::new().script("hello.rhai", HELLO);
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (taken, free) = (taken.local_addr().unwrap().to_string(), "127.0.0.1:0");
    for (args, word) in [
        (&["serve", "--listen", &taken, "--admin", free][..], taken.as_str()),
        (&["serve", "--listen", free, "--admin", &taken], &taken),
        (&["serve", "--listen", free, "--admin", free, "--config", "absent.toml"], "absent.toml"),
        (&["check", "--config", "absent.toml"], "absent.toml"),
        (&["check", "--scripts", "absent"], "absent"),
    ] {
        let ran = project.run(args).failed_with(&[word]);
        assert_eq!(ran.output().trim().lines().count(), 1, "{ran:?}");
    }
}

#[test]
fn run_answers_one_request() {
    let echo = "fn POST(req) { [req.body, req.headers[\"x-a\"], req.claims] }";
    let project = Project::new().script("hello.rhai", HELLO).script("echo.rhai", echo).script("broken.rhai", "fn (");
    assert_eq!(project.run(&["run", "/hello?name=Zoë B"]).succeeded().stdout, "\"Hello, Zoë B\"");
    let ran = project.run(&["run", "POST", "/echo", "-H", "X-A: b", "-d", "{\"n\":1}", "--claims", "{\"sub\":7}"]);
    assert_eq!(ran.succeeded().stdout, r#"[{"n":1},"b",{"sub":7}]"#);
    assert_eq!(project.run(&["run", "/echo", "-d", "a=1"]).succeeded().stdout, r#"[{"a":"1"},null,null]"#);
    project.run(&["run", "/echo", "-d", "{\"n\":"]).failed_with(&["invalid JSON"]);
    project.run(&["run", "/absent"]).failed_with(&["not_found"]);
    project.run(&["run", "/broken"]).failed_with(&["broken.rhai:1"]);
}

#[test]
fn run_answers_though_stderr_is_closed() {
    let backend = Backend::start(|_| Answer::json(7));
    let config = format!("[services.s]\nurl = '{}'\ntimeout = '9s'\ncalls.get.path = '/'\n", backend.url);
    let project = Project::new().config(&config).script("t.rhai", "fn GET(req) { s::get() }");
    let closed = std::io::pipe().unwrap().1;
    assert_eq!(Ran::from(project.command(&["run", "--verbose", "/t"]).stderr(closed)).succeeded().stdout, "7");
}

#[test]
fn run_shows_the_backends_traffic_with_secrets_starred() {
    let backend = Backend::start(|call| match call.path.as_str() {
        "/feed" => Answer::stream("application/x-ndjson", |socket| std::io::Write::write_all(socket, b"{\"n\":1}\n")),
        _ => {
            let echo = String::from_utf8_lossy(&call.body);
            Answer::json(serde_json::json!({ "access_token": "issued", "echo": echo, "key": "s3 cr\"é/t" }))
        }
    });
    let config = r#"[services.pay]
        url = "URL"
        forward_headers = ["cookie"]
        calls.login = { method = "POST", path = "/in?k=${IN_PATH}", encoding = "form", headers = { x-a = "a ${IN_HEADER}" } }
        calls.feed.path = "/feed"
        [apps.t]
        secrets = { key = 's3 cr"é/t' }"#;
    let script = r#"fn GET(req) { pay::login(#{ k: secrets::key, user: "ada" }).await; pay::feed().to_list() }"#;
    let project = Project::new().config(&config.replace("URL", &backend.url)).script("t.rhai", script);
    let run = |args: &[&str]| {
        let mut command = project.command(args);
        crate::support::Ran::from(command.env("IN_PATH", "path-key").env("IN_HEADER", "header-key")).succeeded()
    };
    let ran = run(&["run", "/t", "--verbose", "-H", "cookie: session=mine"]);
    assert_eq!(ran.stdout, r#"[{"n":1}]"#);
    for shown in [
        "> pay::login POST /in?k=*** at 127.0.0.1:",
        ">   x-a: a ***\n",
        ">   cookie: ***\n",
        ">   k=***&user=ada\n",
        "< pay::login 200\n",
        "<   content-type: application/json\n",
        r#"<   {"access_token":"***","echo":"k=***&user=ada","key":"***"}"#,
        r#"< pay::feed {"n":1}"#,
    ] {
        assert!(ran.output().contains(shown), "{shown} is not in {}", ran.output());
    }
    assert!(!run(&["run", "/t"]).output().contains("ada"));
}

#[test]
fn endpoints_are_listed_with_their_doc_comments() {
    let project = Project::new().script("hello.rhai", HELLO).script("t/{id}/{...rest}.rhai", "fn PUT(req) { 1 }");
    let listed: serde_json::Value = serde_json::from_str(&project.run(&["openapi"]).succeeded().stdout).unwrap();
    assert_eq!(listed["paths"]["/hello"]["get"]["summary"], "Greets.");
    assert_eq!(listed["paths"]["/hello"]["get"]["description"], "By name.");
    assert_eq!(listed["paths"]["/t/{id}/{rest}"]["parameters"][1]["name"], "rest");
    let host = project.serve();
    assert_eq!(host.admin("GET", "/api/endpoints").send().json(), listed);
    host.admin("GET", "/api/endpoints").header("authorization", "").send().expect(401);
}

#[test]
fn a_rest_is_listed_beside_the_routes_that_shadow_it() {
    let project = Project::new();
    for name in ["{p}", "{...p}", "{a}/{b}"] {
        project.script(&format!("t/{name}.rhai"), &format!("/// {name}\nfn GET(req) {{ 1 }}"));
    }
    let listed: serde_json::Value = serde_json::from_str(&project.run(&["openapi"]).succeeded().stdout).unwrap();
    let summaries = ["/t/{p}", "/t/{a}/{b}", "/t/{p.1}/{p.2}/{p}"].map(|path| &listed["paths"][path]["get"]["summary"]);
    assert_eq!(summaries, ["{p}", "{a}/{b}", "{...p}"]);
    assert_eq!(listed["paths"]["/t/{p.1}/{p.2}/{p}"]["parameters"].as_array().unwrap().len(), 3);
}

#[test]
fn definitions_have_the_configured_calls() {
    let project = Project::new().config("[services.videos]\nurl = 'http://127.0.0.1:1'\ncalls.by_id.path = '/{id}'");
    let ran = project.run(&["definitions"]).succeeded();
    assert!(ran.stdout.contains("by_id") && ran.stdout.contains("flat_map"));
}

#[test]
fn the_manual_has_every_command_and_option() {
    let (project, manual) = (Project::new(), include_str!("../../docs/cli.md"));
    let mut pending = vec![String::new()];
    while let Some(command) = pending.pop() {
        assert!(manual.contains(&format!("`weft{command}")), "docs/cli.md lacks `weft{command}`");
        let help = project.run(&Vec::from_iter(command.split_whitespace().chain(["-h"]))).succeeded().stdout;
        let options = help.lines().filter(|line| line.trim_start().starts_with('-'));
        for option in options.filter_map(|line| line.split(' ').find(|word| word.starts_with("--"))) {
            assert!(["--help", "--version"].contains(&option) || manual.contains(option), "docs/cli.md lacks {option}");
        }
        let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        pending.extend(names.map(|name| format!("{command} {name}")));
    }
}
