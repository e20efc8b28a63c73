//! Reading `weft.toml`.

use std::{path::Path, sync::Arc, time::Duration};

use tempfile::TempDir;
use weft_host_api::{
    Diagnostic,
    config::{Config, Environment, JwtKeys, Strictness, place_of},
    service::{BreakerSettings, CallSettings, OnFailure},
};

const SERVICE: &str = "[services.videos]\nurl = 'http://127.0.0.1:1'\n";

fn parse_at(path: &Path, text: &str) -> Result<Arc<Config>, Vec<Diagnostic>> {
    let variables =
        [("HIDDEN", "hunter2"), ("EMPTY", ""), ("EIGHT", "8")].map(|(name, value)| (name.into(), value.into()));
    Config::parse_in(&Environment { variables: variables.into(), ..Environment::default() }, path, text, None)
}

fn parse(text: &str) -> Arc<Config> {
    parse_at("weft.toml".as_ref(), text).unwrap_or_else(|found| panic!("{}", found[0]))
}

fn problems(text: &str) -> Vec<Diagnostic> {
    parse_at("weft.toml".as_ref(), text).err().unwrap_or_else(|| panic!("accepted:\n{text}"))
}

#[test]
fn keys_pass_down_from_defaults_to_services_to_calls() {
    let text = "[defaults]\nurl = 'http://127.0.0.1:1'\ntimeout = '1m 30s'\nbreaker.min_calls = 5\nheaders.x-tenant = '{tenant}'\n\
        [services.a]\nmax_concurrent = '${EIGHT}'\n\
        calls.get = { path = '/{user}{?q,user}', breaker.sleep = '1.5s', max_response = '1 KiB' }\n\
        calls.save = { path = '/{id}', method = 'PUT', breaker = false, headers = { z = '{z}', b = '{b}' } }\n";
    for text in [text.to_owned(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
        let config = parse(&text);
        let [get, save] = ["get", "save"].map(|name| config.services.call("a", name).unwrap());
        assert_eq!([get.params.join(" "), save.params.join(" ")], ["user q tenant", "id tenant z b body"]);
        let breaker =
            BreakerSettings { min_calls: 5, sleep: Duration::from_millis(1500), ..BreakerSettings::default() };
        assert_eq!((get.settings.breaker, save.settings.breaker), (Some(breaker), None));
        assert_eq!((get.settings.timeout.as_secs(), get.settings.max_concurrent), (90, 8));
        assert_eq!((get.settings.max_response, save.settings.max_response), (1024, 16 << 20));
    }
    assert_eq!(parse(text).hash, parse(&text.replace('\n', "\r\n")).hash);
}

#[test]
fn apps_have_their_own_limits_over_the_node_s() {
    let config = parse(&format!(
        "{SERVICE}calls.get.path = '/'\n[limits]\ncpu = '1s'\ncalls = 5\n[apps.tv]\nservices = ['videos::get']\nlimits.calls = 7\n\
         vars = {{ page = {{ size = 20 }}, day = 2027-01-02, name = '${{EMPTY:-tv}}$${{x}}' }}\nsecrets.key = '${{HIDDEN}}'\n\
         cors.origins = ['https://TV.example/']\njwt = {{ secret = '0123456789abcdef0123456789abcdef', except = ['/tv/open'] }}\n[apps.other]"
    ));
    let (app, limits) = (&config.apps["tv"], config.limits_of("tv"));
    assert_eq!((limits.cpu.as_secs(), limits.calls, config.limits_of("other").calls), (1, 7, 5));
    assert_eq!(format!("{:?}", app.vars), r#"{"day": "2027-01-02", "name": "tv${x}", "page": {"size":20}}"#);
    assert_eq!((&*app.secrets["key"], &*app.cors.as_ref().unwrap().origins[0]), ("hunter2", "https://tv.example"));
    assert!(matches!(app.jwt.as_ref().unwrap().keys, JwtKeys::Secret(_)));
}

#[test]
fn files_are_read_beside_the_config_and_listed_even_when_missing() {
    let folder = TempDir::new().unwrap();
    let (path, key) = (folder.path().join("weft.toml"), folder.path().join("key.txt"));
    let text = "[apps.a]\nsecrets.key = '${file:key.txt}'";
    assert!(parse_at(&path, text).is_err());
    assert_eq!(Config::files_named_by(&path, text), std::slice::from_ref(&key));
    let [first, second] = ["\u{feff}one\r\n", "two"].map(|content| {
        std::fs::write(&key, content).unwrap();
        parse_at(&path, text).unwrap()
    });
    assert_eq!(&*first.apps["a"].secrets["key"], "one");
    assert_ne!(first.hash, second.hash);
}

#[test]
fn each_mistake_is_named_at_its_line() {
    let batch = |keys| format!("calls.get = {{ path = '/{{id}}', batch = {{ {keys} }} }}");
    for (line, expected) in [
        ("timout = '1s'", "unknown key `timout` / did you mean `timeout`?"),
        ("calls.get = { pth = '/' }", "unknown key `pth` / did you mean `path`?"),
        ("calls.get = { path = '/', cache = { TTL = '1s' } }", "did you mean `ttl`?"),
        ("breaker.minCalls = 1", "did you mean `min_calls`?"),
        ("[service.other]", "did you mean `services`?"),
        ("calls.leaders = { path = '/', timout = '1s' }", "did you mean `timeout`?"),
        ("calls.get = { method = 'GET' }", "the key `path` is missing"),
        ("calls.get = '/videos'", "expected a table"),
        ("timeout = 5", "a duration with its unit"),
        ("timeout = '0s'", "from 1ms"),
        ("max_response = '1 parsec'", "expected a size"),
        ("max_concurrent = 0", "from 1 to"),
        ("breaker.error_percent = 101", "from 1 to 100"),
        ("breaker = 'off'", "a table, or false"),
        ("forward_headers = 'cookie'", "expected a list"),
        ("calls.get = { path = '/', forward_headers = ['content-length'] }", "sets `content-length` itself"),
        ("calls.get = { path = '/', encoding = 'from' }", "did you mean `form`?"),
        ("calls.get = { path = '/', method = 'PSOT' }", "did you mean `POST`?"),
        ("calls.get = { path = '/{+rest}' }", "write `{rest}`"),
        ("calls.get = { path = '/{a}', args = ['a', 'b'] }", "`b` is listed twice, or is no variable"),
        ("calls.get = { path = '/{a}/{b}', args = ['a'] }", "`b` is missing from `args`"),
        ("calls.get = { path = '/', url = 'videos:8080' }", "starts with `http://`"),
        ("calls.get = { path = '/', url = ['http://127.0.0.1:99999'] }", "expected a port"),
        ("calls.get = { path = '/', url = '${WEFT_NO_SUCH_URL}' }", "`WEFT_NO_SUCH_URL` is not set"),
        ("calls.get = { path = '/', tls.ca = 'missing.pem' }", "cannot read missing.pem"),
        ("calls.get = { path = '/', url = 'https://a.test', tls.ca = 'Cargo.toml' }", "no PEM certificate"),
        ("calls.get = { path = '/', fallback = 1, on_failure = 'empty' }", "not both"),
        (&batch("path = '/{id}', param = 'ids'"), "did you mean `id`?"),
        (&batch("path = '/all', param = 'id'"), "must appear once"),
        ("calls.new.path = '/'", "reserved word / call it `new_`"),
        ("calls.print.path = '/'", "reserved word"),
        ("calls.by-id.path = '/'", "call it `by_id`"),
        ("[services.log]", "already have a namespace"),
        ("[services.global]", "`global`"),
        ("[apps]\ntv.services = ['video']", "did you mean `videos`?"),
        ("[apps]\ntv.jwt = { secret = '${EMPTY}' }", "anyone could sign"),
        ("[apps]\ntv.jwt = { issuer = 'me' }", "either `jwks_url` or `secret`"),
        ("[apps]\ntv.jwt = { secret = '${HIDDEN}' }", "at least 32 bytes"),
        ("[apps]\ntv.jwt = { jwks_url = 'https://a.test', issuer = 'me' }", "`audience = false`"),
        ("[apps]\ntv.jwt = { jwks_url = 'https://a.test', audience = false }", "needs `issuer`"),
        ("[apps]\ntv.jwt = { jwks_url = 'https://a.test', issuer = [], audience = 'tv' }", "at least one"),
        ("[apps]\ntv.jwt = { jwks_url = 'https://a.test', issuer = 'me', audience = true }", "or false"),
        (
            "[apps]\ntv.jwt = { jwks_url = 'https://a.test', issuer = 'a', audience = 'b', except = ['get /tv'] }",
            "a method",
        ),
        ("[apps]\ntv.jwt = true", "a table, or false"),
        ("[apps]\ntv.services = 'videos'", "a list of services and calls"),
        ("[apps]\ntv.vars.page-size = 1", "call it `page_size`"),
        ("[limits]\nmemroy = '1MB'", "did you mean `memory`?"),
        ("timeout = '1s", ""),
    ] {
        let found = problems(&format!("{SERVICE}{line}\n"));
        let said = format!("{} / {}", found[0].message, found[0].help.as_deref().unwrap_or(""));
        assert!(said.contains(expected) && found.len() == 1, "{line}: {found:#?}");
        let place = found[0].place.as_ref().unwrap();
        assert_eq!((place.line, &*place.text), (2 + line.lines().count(), line.lines().last().unwrap()));
    }
}

#[test]
fn all_problems_are_found_in_one_go_and_each_once() {
    let text = "[defaults]\nurl = 'nope'\n[services.a]\ncalls.x.path = '/'\ncalls.y.path = '/'\n\
        [services.b]\ntimout = 1\nretries = -1\ncalls.z.path = 7\n";
    assert_eq!(problems(text).iter().map(|found| found.place.as_ref().unwrap().line).collect::<Vec<_>>(), [2, 7, 8, 9]);
}

#[test]
fn no_diagnostic_shows_a_secret() {
    for line in [
        "timeout = '${HIDDEN}'",
        "http2 = '${HIDDEN}'",
        "calls.get = { path = '/', encoding = '${HIDDEN}' }",
        "calls.get = { path = '/', url = 'http://me:hunter2@a.test' }",
        "calls.get = { path = '/', headers.x-key = 'hunter2', oops = 1 }",
        "calls.get = { path = '/', headers.x-key = \"hunter2\\n\" }",
        "headers = { x-key = 'hunter2', x-é = 'é }",
        "[apps.a]\nsecrets = 'hunter2'",
        "[apps.a]\nsecret = { key = 'hunter2' }",
        "[apps.a]\njwt = { secret = '${UNSET:-hunter2}', isuer = 'me' }",
        "[apps.a.secrets]\nkey = hunter2",
        "[apps.a.secrets]\nmy-key = 'hunter2'",
    ] {
        for found in problems(&format!("{SERVICE}{line}\n")) {
            assert!(!format!("{found} {found:?}").contains("hunter2"), "{found}");
        }
    }
}

#[test]
fn doubtful_settings_get_warnings() {
    for (keys, expected) in [
        ("cache.ttl = '1m'", &["`videos::get` forwards `authorization`, so its cache is per user"][..]),
        ("cache.ttl = '1m', forward_headers = ['accept-language']", &[]),
    ] {
        let config = parse(&format!(
            "{SERVICE}forward_headers = ['authorization']\ncalls.get = {{ path = '/{{id}}{{?lang}}', {keys} }}"
        ));
        assert_eq!(config.warnings.iter().map(|warning| &*warning.message).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_policy_that_cannot_apply_is_refused_but_keeps_no_node_from_starting() {
    for (keys, expected) in [
        ("method = 'POST', retries = 1", "`retries` cannot apply, because `videos::get` is a write"),
        ("method = 'PUT', cache.ttl = '1m'", "`cache` cannot apply"),
        ("method = 'POST', fallback = 1", "`fallback` cannot apply"),
        ("method = 'DELETE', on_failure = 'empty'", "`on_failure` cannot apply"),
        ("method = 'POST', shared = true", "`shared` cannot apply"),
        ("method = 'POST', batch = { path = '/{id}{?lang}', param = 'id' }", "`batch` cannot apply"),
        ("batch = { path = '/{id}', param = 'id' }", "the batch does not send the argument `lang`"),
    ] {
        let text = format!("{SERVICE}calls.get = {{ path = '/{{id}}{{?lang}}', {keys} }}");
        assert!(problems(&text)[0].message.starts_with(expected), "{keys}");
        let config =
            Config::parse_with(Strictness::AtStart, &Default::default(), "weft.toml".as_ref(), &text, None).unwrap();
        assert!(config.warnings[0].message.starts_with(expected), "{keys}");
        let CallSettings { retries, cache, batch, on_failure, is_shared, .. } =
            &config.services.call("videos", "get").unwrap().settings;
        assert!(*retries == 0 && cache.is_none() && batch.is_none() && *on_failure == OnFailure::Error && !is_shared);
    }
    let harmless = "retries = 2\ncalls.a = { path = '/', method = 'POST' }\ncalls.b = { path = '/', method = 'POST', retries = 0 }";
    assert_eq!(parse(&format!("{SERVICE}{harmless}")).warnings, []);
}

#[test]
fn a_header_in_two_spellings_is_refused_but_keeps_no_node_from_starting() {
    let (twice, expected) = ("headers = { x-a = '1', X-A = '2' }", "`x-a` and `X-A` are the same header");
    for text in [
        format!("{SERVICE}calls.get = {{ path = '/', {twice} }}"),
        format!("{SERVICE}{twice}\ncalls.get = {{ path = '/', headers.x-b = '3' }}"),
        format!("[defaults]\n{twice}"),
    ] {
        assert_eq!(problems(&text).iter().map(|found| &*found.message).collect::<Vec<_>>(), [expected]);
        let config =
            Config::parse_with(Strictness::AtStart, &Default::default(), "weft.toml".as_ref(), &text, None).unwrap();
        assert_eq!(config.warnings[0].message, expected);
    }
    let replaced = format!("{SERVICE}headers.x-a = '1'\ncalls.get = {{ path = '/', headers.X-A = '2' }}");
    assert_eq!(parse(&replaced).warnings, []);
}

#[test]
fn the_schema_has_the_keys_and_allows_no_others() {
    let schema = Config::schema();
    let call = &schema["definitions"]["Call"];
    assert!(call["additionalProperties"] == false && call["properties"]["path"].is_object());
    assert!(call["properties"]["timeout"]["description"].as_str().unwrap().contains("retries included"));
    assert!(schema["properties"]["limits"].is_object());
}

fn parse_with_variables(text: &str, variables: &[(&str, &str)]) -> Result<Arc<Config>, Vec<Diagnostic>> {
    let variables = variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect();
    Config::parse_in(&Environment { variables, ..Environment::default() }, "weft.toml".as_ref(), text, None)
}

const ALL_VARIABLES: &str = "[services.a]\nurl = '${V_URLS}'\nhttp2 = '${V_YES}'\nbreaker = '${V_NO}'\n\
    forward_headers = '${V_LIST}'\ntimeout = '${V_COUNT}ms'\nheaders.x-key = '${V_NO}'\n\
    calls.find = { path = '${V_PREFIX}/{id}', method = 'POST', read = '${V_YES}', reply = '${V_REPLY}', cache = '${V_CACHE}' }\n\
    calls.get = { path = '/', cache = { ttl = '${V_COUNT}s', ignore_cookies = '${V_UNSET:-true}' } }\n\
    [apps.open]\njwt = '${V_NO}'\nvars.flag = '${V_NO}'\nservices = ['${V_SERVICE}']\ncors.origins = ['${V_ORIGIN}']\n\
    [apps.shut]\njwt = { jwks_url = '${V_ORIGIN}/keys', issuer = '${V_COUNT}', audience = '${V_NO}' }\n\
    [apps.signed]\njwt.secret = '${V_KEY}'";

#[test]
fn a_variable_takes_the_type_of_its_key() {
    let variables = [
        ("V_URLS", r#"["http://127.0.0.1:1", "http://127.0.0.1:2"]"#),
        ("V_YES", " True"),
        ("V_NO", "false"),
        ("V_LIST", "['x-a']"),
        ("V_COUNT", "7"),
        ("V_PREFIX", "/v1"),
        ("V_REPLY", "full"),
        ("V_CACHE", "{ ttl = '1h', max_size = 99 }"),
        ("V_SERVICE", "a"),
        ("V_ORIGIN", "https://tv.example"),
        ("V_KEY", "0123456789abcdef0123456789abcdef"),
    ];
    let config = parse_with_variables(ALL_VARIABLES, &variables).unwrap_or_else(|found| panic!("{}", found[0]));
    let [find, get] = ["find", "get"].map(|name| &config.services.call("a", name).unwrap().settings);
    assert!(find.is_read && find.is_full && find.breaker.is_none() && get.cache.unwrap().ignore_cookies);
    assert_eq!((find.cache.unwrap().max_size, find.forward_headers[0].as_str()), (99, "x-a"));
    assert!(config.apps["open"].jwt.is_none() && config.apps["shut"].jwt.as_ref().unwrap().audiences.is_empty());
    assert_eq!(config.apps["open"].vars["flag"].text(), r#""false""#);

    for (line, value) in
        [("http2 = '${V}'", "hunter2"), ("http2 = '${V}'", ""), ("breaker = '${V}'", "{ sleep = 'hunter2' }")]
    {
        let found = parse_with_variables(&format!("{SERVICE}{line}"), &[("V", value)]).err().unwrap();
        let shown = found[0].to_string();
        assert!(shown.contains("weft.toml:3") && shown.contains("expected") && !shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_variables_that_calls_send_are_secrets_and_no_others() {
    let text = "[defaults]\nurl = 'http://127.0.0.1:1'\nheaders = '${ALL}'\n[services.body]\ntimeout = '${TIME}'\n\
        headers.x-a = '${A} $${TIME}'\n[services.body.calls.headers]\npath = '/${B}/{id}'\nfallback.body = '${TIME}'\n\
        batch = { path = '/${C}', param = 'id', body = { ids = '{id}', keys = ['${D}'] } }";
    let variables = [("ALL", "{ x-e = 'e' }"), ("TIME", "2s"), ("A", "a"), ("B", "b"), ("C", "c"), ("D", "d")];
    let config = parse_with_variables(text, &variables).unwrap_or_else(|found| panic!("{}", found[0]));
    let mut secrets = Vec::from_iter(config.secrets());
    secrets.sort_unstable();
    assert_eq!(secrets, ["a", "b", "c", "d", "e"]);
}

#[test]
fn data_under_a_key_called_headers_keeps_its_braces() {
    let text = format!("{SERVICE}calls.get = {{ path = '/', fallback.headers.a = '${{V}} $${{V}}' }}");
    let config = parse_with_variables(&text, &[("V", "{}")]).unwrap();
    let expected = OnFailure::Fallback(r#"{"headers":{"a":"{} ${V}"}}"#.into());
    assert!(config.services.call("videos", "get").unwrap().settings.on_failure == expected);
}

#[test]
fn with_placeholders_no_variable_need_be_set() {
    let environment = Environment { allows_unset: true, ..Environment::default() };
    let parse = |text: &str| Config::parse_in(&environment, "weft.toml".as_ref(), text, None);
    let more = "\nsecrets.key = '${file:missing.txt}'\n[defaults]\ntls = { cert = '${V_CERT}', key = 'key.pem' }";
    let config = parse(&format!("{ALL_VARIABLES}{more}")).unwrap_or_else(|found| panic!("{}", found[0]));
    let find = config.services.call("a", "find").unwrap();
    assert_eq!((find.params.join(" "), find.settings.timeout.as_secs()), ("id body".into(), 1));
    let whole_list = parse("[apps.a]\ncors.origins = '${V_ORIGINS}'").unwrap_or_else(|found| panic!("{}", found[0]));
    assert_eq!(whole_list.apps["a"].cors.as_ref().unwrap().origins, ["https://placeholder.invalid"]);
    assert!(
        parse(&format!("{SERVICE}timeout = 'soon'")).is_err() && parse(&format!("{SERVICE}timout = '${{V}}'")).is_err()
    );
}

#[test]
fn with_placeholders_an_unset_key_does_not_rule_out_invalidates() {
    let environment = Environment { allows_unset: true, ..Environment::default() };
    let parse = |item: &str, save: &str| {
        let calls = format!(
            "calls.item = {{ path = '/', {item} }}\ncalls.save = {{ path = '/', invalidates = ['item'], {save} }}"
        );
        Config::parse_in(&environment, "weft.toml".as_ref(), &format!("{SERVICE}{calls}"), None)
    };
    for save in ["method = '${V_METHOD}'", "method = 'PUT'", "method = 'POST', read = '${V_READ}'"] {
        let config = parse("cache = '${V_CACHE}'", save).unwrap_or_else(|found| panic!("{}", found[0]));
        let settings = &config.services.call("videos", "save").unwrap().settings;
        assert!(!settings.is_read && settings.invalidates == ["videos::item"], "{save}");
    }
    for (item, save, expected) in [
        ("cache = '${V_CACHE}'", "method = '${V_METHOD}', read = true", "is for a write"),
        ("timeout = '${V_TIME}'", "method = 'PUT'", "has no `cache`"),
    ] {
        assert!(parse(item, save).err().unwrap()[0].message.contains(expected), "{expected}");
    }
}

fn parse_with_specs(text: &str, specs: &[(&str, &str)]) -> Arc<Config> {
    let specs = Some(specs.iter().map(|(path, text)| ((*path).into(), (*text).into())).collect());
    Config::parse_in(&Environment { specs, ..Environment::default() }, "weft.toml".as_ref(), text, None)
        .unwrap_or_else(|found| panic!("{}", found[0]))
}

#[test]
fn a_grpc_method_is_found_in_its_own_file_among_several_of_one_name() {
    let proto = "syntax = 'proto3';\nmessage M {}\nservice S {\nrpc Get(M) returns (M);\n}\n";
    let text = "[defaults]\nurl = 'http://127.0.0.1:1'\n[services]\na.proto = 'a/m.proto'\nb.proto = './b/m.proto'\n\
        c = { proto = 'c/main.proto', grpc_service = 'S' }";
    let main = "syntax = 'proto3';\nimport 'm.proto';\n";
    let specs = [("a/m.proto", proto), ("b/m.proto", proto), ("c/m.proto", proto), ("c/main.proto", main)];
    let (config, start) = (parse_with_specs(text, &specs), proto.find("rpc").unwrap());
    for (service, file) in [("a", "a/m.proto"), ("b", "b/m.proto"), ("c", "c/m.proto")] {
        let keys = ["services", service, "calls", "get"].map(String::from);
        assert_eq!(place_of(&config, text, &keys), Some((Some(file), start..start)));
    }
}

#[test]
fn an_app_s_services_may_spell_an_operation_as_its_id_does() {
    let spec = "openapi: 3.0.3\npaths:\n  /:\n    get: { operationId: a__b }\n    delete: { operationId: c__d }\n";
    for (table, allowed, other) in
        [("", "a_b", "c_d"), ("calls.a__b.timeout = '2s'", "a_b", "c_d"), ("calls.a__b.path = '/own'", "a__b", "a_b")]
    {
        let text = format!("{SERVICE}openapi = 'v.yaml'\n{table}\n[apps.tv]\nservices = ['videos::a__b']");
        let config = parse_with_specs(&text, &[("v.yaml", spec)]);
        assert_eq!([allowed, other].map(|call| config.may_call("tv", "videos", call)), [true, false], "{table}");
    }
}
