//! One call's table, with all that it inherits, as settings.

use std::time::Duration;

use http::{HeaderName, Method};

use super::{
    Strictness, batch, file,
    proto::{self, Methods},
    reader::{ConfigProblem, Reader, TomlNode},
    upstream,
};
use crate::{
    diagnostic::did_you_mean,
    service::{
        BreakerSettings, CacheSettings, CallSettings, GrpcMethod, OnFailure,
        settings::{Decode, UpstreamSettings, takes_body},
        template::{HeaderTemplate, UriTemplate},
    },
    value::Json,
};

const BODY: &str = "body";
/// Headers that describe one connection or one message's framing.
const HOST_MANAGED: [&str; 7] =
    ["connection", "content-length", "keep-alive", "proxy-connection", "te", "transfer-encoding", "upgrade"];
/// These headers are always sent. In a cache key they would make every entry unique.
const ALWAYS_SENT: [&str; 4] = ["baggage", "traceparent", "tracestate", "x-request-id"];
/// A header with one of these in its name is taken to say who the client is.
const CREDENTIAL_WORDS: [&str; 8] = ["auth", "cookie", "token", "key", "session", "secret", "jwt", "credential"];

/// `own` is the call's table as written, and `whole` has what it inherits too. For gRPC, `grpc` has its method
/// and all those of its service. For an OpenAPI operation, the settings are first those of a GET with no path, and
/// `import` turns them into the operation's.
pub fn resolve(
    reader: &mut Reader<'_>,
    name: &str,
    mut table: file::Call,
    whole: &TomlNode<'_>,
    own: &TomlNode<'_>,
    grpc: Option<(&GrpcMethod, &Methods)>,
    import: Option<impl Fn(&mut CallSettings)>,
) -> Option<CallSettings> {
    if import.is_some() {
        (table.path, table.method, table.args) = (Some(String::new()), None, None);
    }
    if let Some((method, _)) = grpc {
        proto::complete(reader, method, &mut table, own);
    }
    refuse_unread_keys(reader, &table, own);
    let upstream = upstream::resolve(reader, name, &table, whole);
    let forward_headers = forward_headers(reader, &table, whole);
    let method = reader.check(whole.place(&["method"]), method(table.method.as_deref().unwrap_or("GET")))?;
    let Signature { params, path, headers, body } = signature(reader, &table, whole, &method)?;
    let breaker = table.breaker.as_ref().map_or_else(BreakerSettings::default, breaker);
    let is_breaker_off = whole.get("breaker").is_some_and(|node| node.tree.get_ref().as_bool() == Some(false));
    let is_credential = |header: &&HeaderName| {
        CREDENTIAL_WORDS.iter().any(|word| header.as_str().contains(word))
            && *header != "idempotency-key"
            && !headers.iter().any(|(name, value)| name == *header && matches!(value, HeaderTemplate::Fixed(_)))
    };
    let credential = forward_headers.iter().find(is_credential).cloned();
    let mut settings = CallSettings {
        signature: grpc.map(|(method, _)| method.signature(params.len())).unwrap_or_default(),
        declaration: grpc.map(|(method, methods)| proto::declaration(methods, method)),
        named: Vec::new(),
        nests_form: false,
        is_read: table.read.unwrap_or(method.is_safe()),
        timeout: table.timeout.map_or(Duration::from_secs(1), |time| time.0),
        new_requests_wait: table.max_concurrent.is_none(),
        max_concurrent: table.max_concurrent.map_or(512, |count| count.0),
        retries: table.retries.map_or(0, |count| count.0 as u8),
        breaker: (!is_breaker_off).then_some(breaker),
        max_response: table.max_response.map_or(16 << 20, |size| size.0),
        cache: None,
        batch: None,
        invalidates: table.invalidates.clone().unwrap_or_default(),
        on_failure: OnFailure::Error,
        is_shared: false,
        is_full: table.reply == Some(file::Reply::Full),
        has_own_bulkhead: own.get("max_concurrent").is_some(),
        forwards_credentials: credential.is_some(),
        encoding: table.encoding.unwrap_or_default(),
        decode: table.decode,
        fail_when: table.fail_when.clone(),
        grpc: grpc.map(|(method, _)| method.clone()),
        header_spellings: header_spellings(&table),
        upstream: UpstreamSettings { is_grpc: grpc.is_some(), ..upstream? },
        forward_headers,
        method,
        params,
        path,
        headers,
        body,
    };
    if let Some(import) = import {
        import(&mut settings);
        settings.is_read = table.read.unwrap_or(settings.is_read);
        settings.encoding = table.encoding.unwrap_or(settings.encoding);
    }
    if settings.is_read {
        add_read_policies(reader, &mut settings, table, whole, grpc.map(|(_, methods)| methods))?;
    } else {
        refuse_read_policies(reader, name, &settings, &table, own);
    }
    if !settings.is_idempotent() {
        settings.retries = 0;
    }
    if let (Some(header), Some(cache)) = (credential, settings.cache.and(own.get("cache"))) {
        let problem = ConfigProblem::from(format!("`{name}` forwards `{header}`, so its cache is per user"));
        let help = "if the reply is the same for everyone, give this call `forward_headers = []`";
        reader.warn(cache.key, problem.help(help.to_owned()));
    }
    Some(settings)
}

pub fn method(name: &str) -> Result<Method, ConfigProblem> {
    const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];
    let known = METHODS.iter().find(|known| known.eq_ignore_ascii_case(name.trim()));
    known.and_then(|known| known.parse().ok()).ok_or_else(|| {
        ConfigProblem::from(format!("expected one of {}", METHODS.join(", "))).help(did_you_mean(name, METHODS))
    })
}

fn breaker(table: &file::Breaker) -> BreakerSettings {
    let default = BreakerSettings::default();
    BreakerSettings {
        min_calls: table.min_calls.map_or(default.min_calls, |count| count.0 as u32),
        error_percent: table.error_percent.map_or(default.error_percent, |count| count.0 as u32),
        window: table.window.map_or(default.window, |time| time.0),
        sleep: table.sleep.map_or(default.sleep, |time| time.0),
    }
}

fn add_read_policies(
    reader: &mut Reader<'_>,
    settings: &mut CallSettings,
    table: file::Call,
    node: &TomlNode<'_>,
    methods: Option<&Methods>,
) -> Option<()> {
    settings.on_failure = match (table.fallback, table.on_failure) {
        (Some(_), Some(_)) => {
            return reader.check(node.place(&["on_failure"]), Err("give `fallback` or `on_failure`, not both"));
        }
        (Some(value), None) => {
            let json = Json::parse(value.to_string().into()).map_err(|error| error.to_string());
            OnFailure::Fallback(reader.check(node.place(&["fallback"]), json)?.text().into())
        }
        (None, Some(file::OnFailure::Empty)) => OnFailure::Empty,
        (None, _) => OnFailure::Error,
    };
    settings.is_shared = table.shared == Some(true);
    if settings.is_shared && (table.cache.is_some() || table.batch.is_some()) {
        reader.report(node.place(&["shared"]), "a shared stream can have neither `cache` nor `batch`");
    }
    settings.cache = table.cache.map(|cache| CacheSettings {
        ttl: cache.ttl.0,
        stale_if_error: cache.stale_if_error.map_or(Duration::ZERO, |time| time.0),
        max_size: cache.max_size.map_or(64 << 20, |size| size.0),
        ignore_cookies: cache.ignore_cookies == Some(true),
    });
    if let Some(table) = table.batch {
        settings.batch = match methods {
            Some(methods) => Some(batch::through_method(reader, settings, table, &node.get("batch")?, methods)?),
            None => batch::resolve(reader, settings, table, &node.get("batch")?)?,
        };
    }
    Some(())
}

/// Reports a policy that is configured but would have no effect on this call. Inherited `retries` are exempt.
fn refuse_read_policies(
    reader: &mut Reader<'_>,
    name: &str,
    settings: &CallSettings,
    table: &file::Call,
    own: &TomlNode<'_>,
) {
    let asked = [
        ("cache", table.cache.is_some()),
        ("batch", table.batch.is_some()),
        ("fallback", table.fallback.is_some()),
        ("on_failure", matches!(table.on_failure, Some(file::OnFailure::Empty))),
        ("shared", table.shared == Some(true)),
        ("retries", settings.retries > 0 && !settings.is_idempotent()),
    ];
    for (key, is_asked) in asked {
        if let Some(node) = own.get(key).filter(|_| is_asked) {
            let problem = ConfigProblem::from(format!("`{key}` cannot apply, because `{name}` is a write"));
            let help = format!("remove `{key}`, or mark the call with `read = true` if it changes nothing");
            reader.report_from(Strictness::Full, node.key, problem.help(help));
        }
    }
}

/// Some keys need a reply that is read whole, or as JSON.
fn refuse_unread_keys(reader: &mut Reader<'_>, table: &file::Call, own: &TomlNode<'_>) {
    let (name, keys): (_, &[_]) = match table.decode {
        Some(Decode::Stream) => ("stream", &["cache", "batch", "shared", "fail_when"]),
        Some(Decode::Lines) => ("lines", &["cache", "batch", "fail_when"]),
        Some(Decode::Text) => ("text", &["batch", "fail_when"]),
        Some(Decode::Bytes) => ("bytes", &["batch", "fail_when"]),
        Some(Decode::Json) | None => ("json", &[]),
    };
    for (key, node) in keys.iter().filter_map(|key| Some((key, own.get(key)?))) {
        if node.tree.get_ref().as_bool() != Some(false) {
            reader.report(node.key, format!("`{key}` cannot apply to a call with `decode = \"{name}\"`"));
        }
    }
    if table.fail_when.as_ref().is_some_and(|path| path.split('.').any(|name| name.trim().is_empty())) {
        reader.report(own.place(&["fail_when"]), "expected the name of a field, or a path such as \"result.error\"");
    }
}

struct Signature {
    params: Vec<String>,
    path: UriTemplate,
    headers: Vec<(HeaderName, HeaderTemplate)>,
    body: Option<usize>,
}

fn signature(reader: &mut Reader<'_>, table: &file::Call, node: &TomlNode<'_>, method: &Method) -> Option<Signature> {
    let (mut params, mut used) = (table.args.clone().unwrap_or_default(), Vec::new());
    let mut declare = |name: &str| {
        if name == BODY && takes_body(method) {
            return Err(format!("`{BODY}` names the body of a {method}, so it cannot be a variable"));
        }
        if table.args.is_none() && !params.iter().any(|param| param == name) {
            params.push(name.into());
        }
        let index = params.iter().position(|param| param == name).ok_or(format!("`{name}` is missing from `args`"))?;
        used.push(index);
        Ok(index)
    };
    let path = reader.check(node.key.clone(), table.path.as_ref().ok_or("the key `path` is missing"))?;
    let path = reader.check(node.place(&["path"]), UriTemplate::parse(path, &mut declare));
    let mut headers = Vec::new();
    for (name, header) in reader.members(node.get("headers")) {
        let value = HeaderTemplate::parse(&table.headers.as_ref()?[&name], &mut declare);
        headers.push(reader.check(header.key, header_name(&name)).zip(reader.check(header.tree.span(), value)));
    }
    let (path, headers) = (path?, headers.into_iter().collect::<Option<_>>()?);
    let is_listed = params.iter().enumerate().any(|(index, param)| param == BODY && !used.contains(&index));
    let body = (takes_body(method) || method == Method::DELETE && is_listed).then(|| {
        params.iter().position(|param| param == BODY).unwrap_or_else(|| {
            params.push(BODY.into());
            params.len() - 1
        })
    });
    if let Some(idle) = (0..params.len()).find(|index| !used.contains(index) && body != Some(*index)) {
        let problem = format!("`{}` is listed twice, or is no variable of the path or a header", params[idle]);
        reader.report(node.place(&["args", &idle.to_string()]), problem);
    }
    Some(Signature { params, path, headers, body })
}

/// Header names have no case. `table` is as written, since inheriting from it would merge the two spellings.
pub fn refuse_repeated_headers(reader: &mut Reader<'_>, table: &TomlNode<'_>) {
    let headers = reader.members(table.get("headers").filter(|node| node.tree.get_ref().as_table().is_some()));
    for (index, (name, header)) in headers.iter().enumerate() {
        let earlier = headers[..index].iter().find(|(other, _)| other.trim().eq_ignore_ascii_case(name.trim()));
        if let Some((other, _)) = earlier {
            let problem = ConfigProblem::from(format!("`{other}` and `{name}` are the same header"));
            reader.report_from(Strictness::Full, header.key.clone(), problem.help("keep one of them".to_owned()));
        }
    }
}

/// The names of `headers` that are not written in lower case.
fn header_spellings(table: &file::Call) -> Vec<String> {
    let names = table.headers.iter().flatten().map(|(name, _)| name.trim().to_owned());
    names.filter(|name| name.bytes().any(|byte| byte.is_ascii_uppercase())).collect()
}

fn header_name(name: &str) -> Result<HeaderName, String> {
    let name: HeaderName = name.trim().parse().map_err(|_| "this is not a header's name")?;
    if HOST_MANAGED.contains(&name.as_str()) { Err(format!("the host sets `{name}` itself")) } else { Ok(name) }
}

fn forward_headers(reader: &mut Reader<'_>, table: &file::Call, node: &TomlNode<'_>) -> Vec<HeaderName> {
    let mut names = Vec::new();
    for (index, name) in table.forward_headers.iter().flatten().enumerate() {
        let name = header_name(name).and_then(|name| match name.as_str() {
            "*" => Err("list each header by name".into()),
            "accept-encoding" | "content-encoding" | "host" => Err(format!("the host sets `{name}` itself")),
            _ => Ok(name),
        });
        let name = reader.check(node.place(&["forward_headers", &index.to_string()]), name);
        names.extend(name.filter(|name| !names.contains(name) && !ALWAYS_SENT.contains(&name.as_str())));
    }
    names
}
