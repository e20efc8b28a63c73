//! `[apps]`.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    AppConfig, Cors, Limits, file, jwt,
    names::check_name,
    rate_limits,
    reader::{ConfigProblem, Reader, TomlNode},
};
use crate::{
    diagnostic::did_you_mean,
    service::{Services, imported_name},
    value::Json,
};

pub fn read(
    reader: &mut Reader<'_>,
    root: &TomlNode<'_>,
    services: &Services,
    limits: Limits,
    previous: Option<&BTreeMap<String, Arc<AppConfig>>>,
) -> BTreeMap<String, Arc<AppConfig>> {
    let from_specs =
        services.iter().flat_map(|service| service.call_names().map(|call| format!("{}::{call}", service.name)));
    let mut callable = Vec::from_iter(from_specs);
    for (service, node) in reader.members(root.get("services")) {
        callable.extend(reader.members(node.get("calls")).iter().map(|(call, _)| format!("{service}::{call}")));
        callable.push(service);
    }
    let apps = reader.members(root.get("apps")).into_iter();
    let read_one = |(name, node): (String, _)| {
        let previous = previous.and_then(|apps| apps.get(&name)).map(Arc::as_ref);
        let app = app(reader, &name, &node, services, &callable, limits, previous)?;
        Some((name, Arc::new(app)))
    };
    apps.filter_map(read_one).collect()
}

fn app(
    reader: &mut Reader<'_>,
    name: &str,
    node: &TomlNode<'_>,
    services: &Services,
    callable: &[String],
    limits: Limits,
    previous: Option<&AppConfig>,
) -> Option<AppConfig> {
    let needs_no_token = node.get("jwt").is_some_and(|jwt| jwt.tree.get_ref().as_bool() == Some(false));
    let table: file::App = reader.read(&node.without(if needs_no_token { &["jwt"] } else { &[] }))?;
    let rate_limits =
        rate_limits::read(reader, name, &table, node, previous.and_then(|app| app.rate_limits.as_deref()));
    let services = match table.services {
        Some(file::AllowList::Only(names)) => Some(Vec::from_iter(names.iter().map(|name| own_name(services, name)))),
        Some(file::AllowList::All(file::Wildcard::Star)) | None => None,
    };
    for (index, name) in services.iter().flatten().enumerate().filter(|(_, name)| !callable.contains(name)) {
        let problem =
            ConfigProblem::from(format!("there is no service or call `{name}`")).help(did_you_mean(name, callable));
        reader.report(node.place(&["services", &index.to_string()]), problem);
    }
    for (name, value) in [node.get("vars"), node.get("secrets")].map(|table| reader.members(table)).concat() {
        reader.check(value.key, check_name(&name));
    }
    if table.limits.as_ref().is_some_and(|limits| limits.node_memory.is_some()) {
        reader.report(
            node.place(&["limits", "node_memory"]),
            "`node_memory` is for the whole node; set it in `[limits]`",
        );
    }
    let vars = table.vars.into_iter().flatten().filter_map(|(name, value)| {
        let json = Json::parse(value.to_string().into()).map_err(|error| error.to_string());
        reader.check(node.place(&["vars", &name]), json).map(|json| (name, json))
    });
    Some(AppConfig {
        vars: vars.collect(),
        services,
        rate_limits,
        secrets: table.secrets.into_iter().flatten().map(|(name, text)| (name, text.into())).collect(),
        cors: table.cors.map(|table| cors(reader, table, node)),
        jwt: table.jwt.and_then(|table| jwt::read(reader, table, node)),
        limits: table.limits.unwrap_or_default().over(limits),
    })
}

/// An entry of `services` may spell an operation as its id does, but is compared with the call's own name.
fn own_name(services: &Services, written: &str) -> String {
    let Some((service, call)) = written.split_once("::") else { return written.into() };
    let has = |name: &str| services.service(service).is_some_and(|it| it.call_names().any(|own| own == name));
    let imported = imported_name(call);
    if !has(call) && has(&imported) { format!("{service}::{imported}") } else { written.into() }
}

fn cors(reader: &mut Reader<'_>, table: file::Cors, node: &TomlNode<'_>) -> Cors {
    let origins: Vec<_> = table.origins.iter().map(|origin| serialized_origin(origin)).collect();
    for (index, origin) in origins.iter().enumerate() {
        let is_origin =
            origin.split_once("://").is_some_and(|(_, host)| !host.is_empty() && !host.contains(['/', '?']));
        if !is_origin && origin != "*" {
            let problem = r#"expected "*" or an origin with no path, such as "https://www.example.com""#;
            reader.report(node.place(&["cors", "origins", &index.to_string()]), problem);
        }
    }
    Cors { origins }
}

/// As browsers send it: in lower case, and without the scheme's default port.
fn serialized_origin(listed: &str) -> String {
    let origin = listed.trim().trim_end_matches('/').to_lowercase();
    let default_port = if origin.starts_with("https://") { ":443" } else { ":80" };
    origin.strip_suffix(default_port).unwrap_or(&origin).to_owned()
}
