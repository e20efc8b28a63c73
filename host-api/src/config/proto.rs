//! A service's `proto`: its files compiled, and each of its methods as a call.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    path::{Path, PathBuf},
    rc::Rc,
    sync::Arc,
};

use miette::Diagnostic as _;
use prost_reflect::{DescriptorPool, ServiceDescriptor, prost_types::method_options::IdempotencyLevel};
use protox::{
    Compiler,
    file::{File, FileResolver, GoogleFileResolver},
};

use super::{
    file,
    names::call_name,
    reader::{ConfigProblem, Reader, TomlNode},
    specs::normalized,
};
use crate::{
    Diagnostic,
    diagnostic::did_you_mean,
    service::protobuf::{GrpcMethod, Schema},
    service::settings::{Declaration, SpecPlace},
};

/// An `Any` may hold these, whether or not the service's files import them.
const ALWAYS_KNOWN: [&str; 7] = ["any", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers"];

/// Those of one gRPC service.
pub struct Methods {
    /// By the names that scripts call them by.
    pub by_name: BTreeMap<String, GrpcMethod>,
    /// The file that defines them, by its key in the config's specs.
    spec: String,
}

/// The inner `None` is for a service that does not speak gRPC.
pub fn methods(reader: &mut Reader<'_>, table: &file::Service, node: &TomlNode<'_>) -> Option<Option<Methods>> {
    match (&table.proto, node.get("proto_include").or_else(|| node.get("grpc_service"))) {
        (Some(path), _) => methods_in(reader, path, table, node).map(Some),
        (None, Some(stray)) => reader.check(stray.key, Err("this key needs `proto`")),
        (None, None) => Some(None),
    }
}

/// Refuses the keys that only an HTTP call has, and gives the call those that gRPC fixes.
pub fn complete(reader: &mut Reader<'_>, method: &GrpcMethod, table: &mut file::Call, own: &TomlNode<'_>) {
    let mut refuse = |keys: &[&str], what: &str| {
        for (key, node) in keys.iter().filter_map(|key| Some((key, own.get(key)?))) {
            reader.report(node.key, format!("`{key}` cannot apply to {what}"));
        }
    };
    refuse(&["path", "method", "encoding", "decode"], "a gRPC method");
    if method.descriptor.is_server_streaming() {
        refuse(&["cache", "batch", "reply", "fail_when"], "a gRPC stream");
    }
    (table.path, table.method, table.http2) = (Some(method.path()), Some("POST".into()), Some(true));
    table.read.get_or_insert(has_no_side_effects(method));
}

pub fn declaration(methods: &Methods, method: &GrpcMethod) -> Declaration {
    let file = method.descriptor.parent_file();
    let mut locations = file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location);
    let location = locations.find(|location| location.path == method.descriptor.path());
    Declaration {
        spec: methods.spec.clone(),
        place: SpecPlace::Line(location.and_then(|it| it.span.first()).map_or(0, |line| *line as usize)),
        doc: location.map_or("", |location| location.leading_comments().trim()).into(),
    }
}

fn methods_in(reader: &mut Reader<'_>, path: &str, table: &file::Service, node: &TomlNode<'_>) -> Option<Methods> {
    let (name, pool, sources) = compile(reader, path, table.proto_include.as_deref().unwrap_or_default(), node)?;
    let own = Vec::from_iter(pool.get_file_by_name(&name)?.services());
    let chosen = choose(&pool, own, table.grpc_service.as_deref());
    let service =
        reader.check(node.place(&[if table.grpc_service.is_some() { "grpc_service" } else { "proto" }]), chosen)?;
    let (schema, mut methods) = (Arc::new(Schema::new(&pool)), BTreeMap::new());
    for method in service.methods().filter(|method| !method.is_client_streaming()) {
        let name = call_name(method.name());
        if let Some(other) = methods.insert(name.clone(), GrpcMethod::new(&schema, method.clone())) {
            let problem =
                format!("both `{}` and `{}` would be the call `{name}`", other.descriptor.name(), method.name());
            reader.report(node.place(&["proto"]), problem);
        }
    }
    let spec = sources.0.borrow().get(service.parent_file().name()).map(|(_, path)| normalized(path));
    Some(Methods { by_name: methods, spec: spec.unwrap_or_default() })
}

fn has_no_side_effects(method: &GrpcMethod) -> bool {
    let options = &method.descriptor.method_descriptor_proto().options;
    options.as_ref().is_some_and(|options| options.idempotency_level() == IdempotencyLevel::NoSideEffects)
}

/// The method that scripts call by this name.
pub fn find<'a>(methods: &'a Methods, name: &str) -> Result<&'a GrpcMethod, ConfigProblem> {
    let methods = &methods.by_name;
    methods.get(name).ok_or_else(|| {
        let service = methods.values().next().map(|method| method.descriptor.parent_service().clone());
        if service.is_some_and(|service| service.methods().any(|method| call_name(method.name()) == name)) {
            return format!("`{name}` takes a stream of messages, which Weft cannot send").into();
        }
        let known = format!("it has ({})", Vec::from_iter(methods.keys().map(String::as_str)).join(", "));
        ConfigProblem::from(format!("the gRPC service has no method `{name}`"))
            .help(did_you_mean(name, methods.keys()).unwrap_or(known))
    })
}

fn choose(
    pool: &DescriptorPool,
    own: Vec<ServiceDescriptor>,
    wanted: Option<&str>,
) -> Result<ServiceDescriptor, ConfigProblem> {
    let listed = Vec::from_iter(pool.services().map(|service| format!("`{}`", service.full_name()))).join(", ");
    match (wanted.map(|name| name.trim().trim_start_matches('.')), &own[..]) {
        _ if listed.is_empty() => Err("this file defines no service".into()),
        (None, [only]) => Ok(only.clone()),
        (None, _) => Err(ConfigProblem::from("this file does not define exactly one service")
            .help(format!("set `grpc_service` to one of {listed}"))),
        (Some(name), _) => {
            let by_short_name = || own.iter().cloned().chain(pool.services()).find(|service| service.name() == name);
            pool.get_service_by_name(name).or_else(by_short_name).ok_or_else(|| {
                ConfigProblem::from(format!("there is no gRPC service `{name}`")).help(format!("there is {listed}"))
            })
        }
    }
}

/// Also gives the name that the file has in the pool, and the files that were read.
fn compile(
    reader: &mut Reader<'_>,
    path: &str,
    includes: &[String],
    node: &TomlNode<'_>,
) -> Option<(String, DescriptorPool, Sources)> {
    // As with protoc, a file is named by its path within an import folder.
    let plain = |path: &str| PathBuf::from(normalized(path));
    let (main, mut folders) = (plain(path), Vec::from_iter(includes.iter().map(|folder| plain(folder))));
    let above = main.ancestors().skip(1).take_while(|folder| main.is_relative() || Some(*folder) == main.parent());
    folders.extend(above.map(Path::to_owned));
    let is_name = |name: &&Path| name.is_relative() && !name.starts_with("..");
    let name = folders.iter().find_map(|folder| main.strip_prefix(folder).ok().filter(is_name));
    let name = name.unwrap_or(&main).display().to_string();
    let text = reader.read_spec(path);
    let text = reader.check(node.place(&["proto"]), text)?;

    let (sources, mut unread) = (Sources::default(), vec![(name.clone(), path.to_owned(), text)]);
    while let Some((name, path, text)) = unread.pop() {
        let file =
            File::from_source(&name, &text).map_err(|error| reader.report_elsewhere(located(&error, &path, &text)));
        let file = file.ok()?;
        let imports = file.file_descriptor_proto().dependency.clone();
        sources.0.borrow_mut().insert(name, (file, path));
        for import in imports {
            let is_known = sources.open_file(&import).is_ok() || unread.iter().any(|(name, ..)| *name == import);
            for folder in folders.iter().filter(|_| !is_known) {
                let path = folder.join(&import).display().to_string();
                let found = reader.find_spec(&path);
                if let Some(text) = reader.check(node.place(&["proto"]), found)? {
                    unread.push((import, path, text));
                    break;
                }
            }
        }
    }

    let mut compiler = Compiler::with_file_resolver(sources.clone());
    let names = [name.clone()].into_iter().chain(ALWAYS_KNOWN.map(|name| format!("google/protobuf/{name}.proto")));
    if let Err(error) = compiler.include_source_info(true).open_files(names) {
        let files = sources.0.borrow();
        let (file, path) = error.file().and_then(|name| files.get(name)).unwrap_or(&files[&name]);
        reader.report_elsewhere(located(&error, path, file.source().unwrap_or_default()));
        return None;
    }
    Some((name, compiler.descriptor_pool(), sources))
}

fn located(error: &protox::Error, path: &str, text: &str) -> Diagnostic {
    let help = match error.is_file_not_found() {
        true => Some("list the folder that it is imported from in `proto_include`".into()),
        false => error.help().map(|help| help.to_string()),
    };
    let diagnostic = Diagnostic::error(path, error.to_string()).help(help);
    match error.labels().and_then(Iterator::last) {
        Some(label) => diagnostic.at(text, label.offset()..label.offset() + label.len()),
        None => diagnostic,
    }
}

/// The files that have been read, by name, each with its path. Google's own are built in.
#[derive(Clone, Default)]
struct Sources(Rc<RefCell<BTreeMap<String, (File, String)>>>);

impl FileResolver for Sources {
    fn open_file(&self, name: &str) -> Result<File, protox::Error> {
        let own = || self.0.borrow().get(name).map(|(file, _)| file.clone());
        GoogleFileResolver::new().open_file(name).or_else(|missing| own().ok_or(missing))
    }
}
