//! An OpenAPI file's operations, by the names of their calls. Each is read in full only when it is used.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde_json::Value as Json;

use super::{
    document::{Document, Problem, is_data, without_position},
    locate::{child, locate},
    operation::Operation,
};
use crate::{
    Diagnostic,
    config::names::{call_name, check_name},
    diagnostic::Severity,
    service::{
        CallSettings,
        settings::{Declaration, SpecPlace},
    },
};

const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

pub struct Spec {
    /// Its key in the config's specs.
    pub name: String,
    pub document: Document,
    pub calls: BTreeMap<Arc<str>, Route>,
    /// All operations that can be read, with or without a name, by their [`route_key`].
    routes: BTreeMap<String, Route>,
    pub skipped: Vec<Skipped>,
}

#[derive(Clone)]
pub struct Route {
    path: String,
    method: &'static str,
}

/// An operation that is no call.
pub struct Skipped {
    pub route_key: String,
    pub name: Option<String>,
    pub pointer: String,
    pub message: String,
}

impl Route {
    fn pointer(&self) -> String {
        child(&child("/paths", &self.path), self.method)
    }

    fn skipped(&self, name: Option<String>, why: &str) -> Skipped {
        let called = name.as_ref().map(|name| format!(" (`{name}`)")).unwrap_or_default();
        let message = format!("{} {}{called} is skipped: {why}", self.method.to_uppercase(), self.path);
        Skipped { route_key: route_key(self.method, &self.path), name, pointer: self.pointer(), message }
    }
}

/// The method and the path, without the names of its variables.
pub fn route_key(method: &str, path: &str) -> String {
    let literals = path.split('{').map(|piece| piece.split_once('}').map_or(piece, |(_, after)| after));
    format!("{} {}", method.to_lowercase(), Vec::from_iter(literals).join("{}"))
}

impl Spec {
    /// `file` is how messages name it.
    pub fn parse(name: &str, file: &str, text: Arc<str>) -> Result<Self, Vec<Diagnostic>> {
        let document = Document::parse(file, text).map_err(|problem| vec![*problem])?;
        let (mut problems, mut operations) = (Vec::new(), Vec::new());
        for (pointer, text) in document.schemas.parts() {
            let (is_path, kind) = (pointer.starts_with("/paths/"), pointer.split('/').nth(2).unwrap_or(""));
            if is_data(kind) || !is_path && !pointer.starts_with("/components/") {
                continue;
            }
            let part = serde_json::from_str(text).unwrap_or_else(|error| {
                problems.push(Problem::new(pointer, without_position(&error.to_string()), None));
                Json::Null
            });
            document.check_references(&part, &mut pointer.to_owned(), false, &mut problems);
            if part["$ref"].is_string() && problems.is_empty() && leads_in_a_circle(&document, &part) {
                problems.push(Problem::new(
                    &child(pointer, "$ref"),
                    "this `$ref` is broken: it leads in a circle",
                    None,
                ));
            }
            let Some(item) = document.resolved(&part).filter(|_| is_path) else { continue };
            let path = kind.replace("~1", "/").replace("~0", "~");
            for method in METHODS.into_iter().filter(|method| item.get(method).is_some()) {
                let name = item[method]["operationId"].as_str().map(call_name);
                let fault = Operation::read(&document, &path, item, method).err();
                operations.push((Route { path: path.clone(), method }, name, fault));
            }
        }
        if !problems.is_empty() {
            return Err(document.diagnostics(Severity::Error, problems));
        }
        let mut spec =
            Self { name: name.into(), document, calls: BTreeMap::new(), routes: BTreeMap::new(), skipped: Vec::new() };
        spec.add(operations);
        Ok(spec)
    }

    /// Each operation comes with its call's name, if it has an id, and with the reason if it cannot be read.
    fn add(&mut self, mut operations: Vec<(Route, Option<String>, Option<String>)>) {
        let mut names = BTreeSet::new();
        if !operations.iter().filter_map(|(_, name, _)| name.as_ref()).all(|name| names.insert(name)) {
            // The first in the file keeps a name.
            let pointers = Vec::from_iter(operations.iter().map(|(route, ..)| route.pointer()));
            let places = locate(&self.document.text, pointers.iter().map(String::as_str));
            operations.sort_by_cached_key(|(route, ..)| places[&route.pointer()].start);
        }
        for (route, name, fault) in operations {
            if fault.is_none() {
                self.routes.insert(route_key(route.method, &route.path), route.clone());
            }
            let why = match (&name, fault) {
                (_, Some(fault)) => fault,
                (None, _) => "it has no `operationId`".into(),
                (Some(name), _) if check_name(name).is_err() => "scripts cannot write its name".into(),
                (Some(name), _) if let Some(first) = self.calls.get(&**name) => {
                    format!("{} {} has the same name", first.method.to_uppercase(), first.path)
                }
                (Some(name), _) => {
                    self.calls.insert(name.as_str().into(), route);
                    continue;
                }
            };
            self.skipped.push(route.skipped(name, &why));
        }
    }

    /// Turns the settings of a GET with no path into those of the call `name`.
    pub fn apply(&self, name: &str, settings: &mut CallSettings) {
        self.with_operation(&self.calls[name], settings, |operation, settings| operation.apply(settings));
    }

    /// Gives a call that the config lays out the shapes of the operation with its method and path, if there is one.
    pub fn describe(&self, settings: &mut CallSettings) {
        if let Some(route) = self.routes.get(&route_key_of(settings)) {
            self.with_operation(route, settings, |it, settings| settings.signature = it.signature_for(settings));
        }
    }

    fn with_operation(
        &self,
        route: &Route,
        settings: &mut CallSettings,
        change: fn(&Operation<'_>, &mut CallSettings),
    ) {
        let item = self.document.at(&child("/paths", &route.path)).and_then(|item| self.document.resolved(item));
        let operation = item.and_then(|item| Operation::read(&self.document, &route.path, item, route.method).ok());
        let operation = operation.expect("it was read when the file was");
        change(&operation, settings);
        settings.declaration = Some(Declaration {
            spec: self.name.clone(),
            place: SpecPlace::Pointer(route.pointer()),
            doc: operation.doc(),
        });
    }
}

pub fn route_key_of(settings: &CallSettings) -> String {
    route_key(settings.method.as_str(), &settings.path.pattern(&settings.params))
}

/// A chain that ends nowhere is reported at its last link instead.
fn leads_in_a_circle(document: &Document, start: &Json) -> bool {
    let links = std::iter::successors(Some(start), |link| document.schemas.find(link["$ref"].as_str()?));
    links.take(100).count() == 100
}
