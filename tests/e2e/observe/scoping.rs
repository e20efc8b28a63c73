//! What a token shows, and what no token does.

use serde_json::{Value, json};

use super::{command, shop, trace};
use crate::support::Request;

#[test]
fn without_a_token_there_is_no_data() {
    let host = shop().0.serve();
    for path in ["console", "services", "traffic", "traces", "traces?local=true", "apps/tv/logs"] {
        Request::new("GET", &format!("{}/api/{path}", host.admin_url)).send().expect(401);
    }
    let order = json!({ "method": "GET", "path": "/tv/say" });
    Request::new("POST", &format!("{}/api/send", host.admin_url)).json(order).send().expect(401);
}

#[test]
fn an_apps_token_shows_only_that_app() {
    let (project, _backend) = shop();
    let host = project.serve();
    let of_tv = host.get("/tv/row/1").header("x-request-id").to_owned();
    trace(&host, &of_tv);
    let token = command(&host, &["token", "create", "--app", "pay"]).succeeded().stdout;
    let ask = |method, path: &str| host.admin(method, path).header("authorization", format!("Bearer {}", token.trim()));
    let send = |path| ask("POST", "/api/send").json(json!({ "method": "POST", "path": path, "body": "{}" })).send();

    assert_eq!(send("/pay?account=1").expect(200).json()["status"], 200);
    for path in ["/tv/say", "/%74v/say"] {
        send(path).expect(403);
    }
    for path in ["/api/traces?app=tv", "/api/traffic?app=tv", "/api/apps/tv/logs"] {
        ask("GET", path).send().expect(403);
    }
    let column =
        |list: &Value, name: &str| Value::from_iter(list.as_array().unwrap().iter().map(|it| it[name].clone()));
    for path in ["/api/traces", "/api/traffic", "/api/apps/pay/logs?request=x", &format!("/api/traces?id={of_tv}")] {
        let expected = if path.contains('?') { json!([]) } else { json!(["pay"]) };
        assert_eq!(column(&ask("GET", path).send().expect(200).json()["items"], "app"), expected, "{path}");
    }
    assert_eq!(column(&ask("GET", "/api/services").send().json(), "name"), json!(["bank::charge"]));

    let mut stream = ask("GET", "/hystrix.stream").stream();
    assert!(stream.event().unwrap().contains("bank::charge"));
    let id = host.admin("GET", "/api/tokens").send().json()[0]["id"].as_str().unwrap().to_owned();
    command(&host, &["token", "revoke", &id]).succeeded();
    // It ends, now that its token is revoked.
    assert!(std::iter::from_fn(|| stream.event()).all(|event| event.contains("bank::charge")));
}
