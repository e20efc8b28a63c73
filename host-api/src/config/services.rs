//! `[defaults]` and `[services]`: names, and how keys pass down to calls.

use toml::{Spanned, de::DeValue};

use super::{
    call, file, invalidates,
    names::check_name,
    openapi,
    proto::{self, Methods},
    reader::{ConfigProblem, Reader, TomlNode, TomlTree},
    specs,
};
use crate::service::Services;

/// Namespaces that scripts have already.
const TAKEN: [&str; 4] = ["log", "vars", "secrets", "global"];

pub fn read(reader: &mut Reader<'_>, root: &TomlNode<'_>, previous: &Services) -> Services {
    let mut services = previous.successor();
    let defaults = root.get("defaults");
    let are_defaults_sound =
        defaults.as_ref().is_none_or(|node| reader.read::<file::Defaults>(&no_flag(node)).is_some());
    defaults.iter().for_each(|node| call::refuse_repeated_headers(reader, node));
    for (name, node) in reader.members(root.get("services")) {
        reader.check(node.key.clone(), check_name(&name));
        if TAKEN.contains(&name.as_str()) {
            let problem = ConfigProblem::from(format!("scripts already have a namespace called `{name}`"));
            reader.report(node.key.clone(), problem.help(format!("call it `{name}_service`")));
        }
        let own = node.without(&["calls"]);
        call::refuse_repeated_headers(reader, &own);
        let table = reader.read::<file::Service>(&no_flag(&own));
        let methods = table.as_ref().and_then(|table| proto::methods(reader, table, &own));
        let spec = table.as_ref().and_then(|table| openapi::load(reader, table, &own));
        let is_sound = methods.is_some() && spec.is_some() && are_defaults_sound;
        let (methods, spec, own) = (methods.flatten(), spec.flatten(), own.without(&specs::KEYS));
        let inherited = defaults.as_ref().map_or(own.clone(), |defaults| laid_over(defaults, &own));
        let service = services.add_service(&name, previous);
        for (table_name, own) in calls(reader, &node, methods.as_ref()) {
            let mut call_name = table_name.clone();
            reader.check(own.key.clone(), check_name(&call_name));
            call::refuse_repeated_headers(reader, &own);
            if reader.read::<file::Call>(&no_flag(&own)).is_none() || !is_sound {
                continue;
            }
            let whole = laid_over(&inherited, &own);
            let Some(table) = reader.read(&no_flag(&whole)) else { continue };
            let grpc = methods.as_ref().map(|methods| proto::find(methods, &call_name).map(|own| (own, methods)));
            let Some(grpc) = reader.check(own.key.clone(), grpc.transpose()) else { continue };
            let importer = spec.as_ref().filter(|_| own.get("path").is_none());
            if let Some(spec) = importer {
                let Some(operation) = openapi::operation_of(reader, spec, &call_name, &own) else { continue };
                call_name = operation;
            }
            let import = importer.map(|spec| |settings: &mut _| spec.apply(&call_name, settings));
            let full_name = format!("{name}::{call_name}");
            let Some(mut settings) = call::resolve(reader, &full_name, table, &whole, &own, grpc, import) else {
                continue;
            };
            spec.iter().filter(|_| importer.is_none()).for_each(|spec| spec.describe(&mut settings));
            invalidates::resolve(reader, root, &name, &table_name, &own, &mut settings);
            if let Err((key, message)) = service.add_call(&call_name, settings, previous, &reader.environment.network) {
                reader.report(whole.place(&["tls", key]), message);
            }
        }
        if let Some(spec) = spec.filter(|_| is_sound)
            && let Some(table) = reader.read(&no_flag(&inherited))
            && let Some(base) =
                call::resolve(reader, &name, table, &inherited, &empty(&node, "openapi"), None, Some(|_: &mut _| ()))
            && let Err((key, message)) = openapi::offer(reader, spec, base, service, previous)
        {
            reader.report(inherited.place(&["tls", key]), message);
        }
    }
    services
}

/// The tables of a service's calls, with an empty one for each gRPC method that has none.
fn calls<'i>(
    reader: &mut Reader<'_>,
    service: &TomlNode<'i>,
    methods: Option<&Methods>,
) -> Vec<(String, TomlNode<'i>)> {
    let mut calls = reader.members(service.get("calls"));
    for name in methods.into_iter().flat_map(|methods| methods.by_name.keys()) {
        if !calls.iter().any(|(known, _)| known == name) {
            calls.push((name.clone(), empty(service, "proto")));
        }
    }
    calls
}

/// The table of a call that has none, placed at the service's `key`.
fn empty<'i>(service: &TomlNode<'i>, key: &str) -> TomlNode<'i> {
    let key = service.place(&[key]);
    TomlNode { tree: Spanned::new(key.clone(), DeValue::Table(Default::default())), key }
}

/// Without `breaker = true` or `false`, so that serde can say exactly what is wrong in a breaker's table.
fn no_flag<'i>(node: &TomlNode<'i>) -> TomlNode<'i> {
    let is_flag = node.tree.get_ref().get("breaker").is_some_and(|breaker| breaker.get_ref().is_bool());
    node.without(if is_flag { &["breaker"] } else { &[] })
}

/// Tables are merged key by key. Any other value replaces the one beneath it.
fn laid_over<'i>(base: &TomlNode<'i>, top: &TomlNode<'i>) -> TomlNode<'i> {
    fn merge<'i>(base: &TomlTree<'i>, top: &mut TomlTree<'i>) {
        let (DeValue::Table(base), DeValue::Table(top)) = (base.get_ref(), top.get_mut()) else { return };
        for (key, beneath) in base.iter() {
            // Header names have no case.
            match top.iter_mut().find(|(own, _)| own.get_ref().eq_ignore_ascii_case(key.get_ref())) {
                Some((_, value)) => merge(beneath, value),
                None => drop(top.insert(key.clone(), beneath.clone())),
            }
        }
    }

    let mut whole = top.clone();
    merge(&base.tree, &mut whole.tree);
    whole
}
