//! The apps' endpoints as an OpenAPI document.

use std::collections::{BTreeMap, HashSet};

use serde_json::{Map, Value, json};
use weft_host_api::{
    endpoint::{App, Handler, Route, Segment},
    script::Interface,
    shape::{SchemaWriter, Shape},
};

/// Headers that a client's own library sets, and that OpenAPI describes in other ways or not at all.
const IMPLICIT_HEADERS: [&str; 6] = ["accept", "authorization", "content-length", "content-type", "cookie", "host"];

/// The description of a parameter that takes the rest of a path. Nothing else in the document tells it apart.
const REST: &str = "The rest of the path, which may have several segments";

/// Whether the route of this path item ends in a rest.
pub fn has_rest(path_item: &Value) -> bool {
    path_item["parameters"].as_array().and_then(|all| all.last()).is_some_and(|last| last["description"] == REST)
}

pub fn document<'a>(apps: impl IntoIterator<Item = &'a App>) -> Value {
    let mut apps = Vec::from_iter(apps);
    apps.sort_by_key(|app| &app.tenant.name);
    let mut schemas = SchemaWriter::default();
    let paths: Map<_, _> = apps.into_iter().flat_map(|app| path_items(app, &mut schemas)).collect();
    let text = json!({ "type": "string" });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Weft endpoints", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
            "schemas": schemas.components(),
            "securitySchemes": { "jwt": { "type": "http", "scheme": "bearer", "bearerFormat": "JWT" } },
            "responses": { "problem": {
                "description": "An error",
                "content": { "application/problem+json": { "schema": {
                    "type": "object",
                    "required": ["status", "title", "kind", "detail", "request_id"],
                    "properties": {
                        "status": { "type": "integer" },
                        "title": text, "kind": text, "detail": text, "request_id": text, "details": {},
                    },
                } } },
            } },
        },
    })
}

/// OpenAPI has no parameter for the rest of a path, and forbids paths that differ only in their parameters' names.
/// So where another route takes one segment, a rest is shown with as many as it needs to be reached.
fn path_items(app: &App, schemas: &mut SchemaWriter) -> Vec<(String, Value)> {
    let rest_of = |route: &Route| match route.segments.last() {
        Some(Segment::Rest(name)) => Some(name.clone()),
        _ => None,
    };
    let mut routes = Vec::from_iter(app.routes());
    routes.sort_by_key(|route| (rest_of(route).is_some(), usize::MAX - route.segments.len()));
    let mut shapes = HashSet::new();
    let describe = |route: &Route| {
        let literal = |segment: &Segment| if let Segment::Literal(text) = segment { Some(text.clone()) } else { None };
        let mut shape = Vec::from_iter(route.segments.iter().map(literal));
        let mut leading = Vec::new();
        while let (false, Some(rest)) = (shapes.insert(shape.clone()), rest_of(route)) {
            shape.push(None);
            leading.push(format!("{rest}.{}", leading.len() + 1));
        }
        let before_rest: String = leading.iter().map(|name| format!("{{{name}}}/")).collect();
        (route.pattern.replace("{...", &format!("{before_rest}{{")), path_item(app, route, &leading, schemas))
    };
    routes.into_iter().map(describe).collect()
}

/// `leading` names the first segments of its rest.
fn path_item(app: &App, route: &Route, leading: &[String], schemas: &mut SchemaWriter) -> Value {
    let parameter =
        |name: &str| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } });
    let mut parameters = Vec::new();
    for segment in &route.segments {
        match segment {
            Segment::Literal(_) => {}
            Segment::Param(name) => parameters.push(parameter(name)),
            Segment::Rest(name) => {
                let mut rest = parameter(name);
                rest["description"] = REST.into();
                parameters.extend(leading.iter().map(|name| parameter(name)).chain([rest]));
            }
        }
    }
    let mut item = json!({ "parameters": parameters });
    for handler in &route.handlers {
        item[handler.method.as_str().to_lowercase()] = operation(app, route, handler, schemas);
    }
    item
}

fn operation(app: &App, route: &Route, handler: &Handler, schemas: &mut SchemaWriter) -> Value {
    let interface = app.interface(handler);
    let mut operation = json!({
        "tags": [app.tenant.name],
        "x-weft-release": app.release,
        "responses": responses(&interface, schemas),
    });
    let parameters = parameters(&interface, route, schemas);
    if !parameters.is_empty() {
        operation["parameters"] = parameters.into();
    }
    let doc = app.program.functions(&route.file)[handler.function].doc.trim();
    let (summary, description) = doc.split_once("\n\n").unwrap_or((doc, ""));
    for (key, text) in [("summary", summary.replace('\n', " ")), ("description", description.into())] {
        if !text.is_empty() {
            operation[key] = text.into();
        }
    }
    let (body, is_required) = interface.inputs.get("body").cloned().unwrap_or_default();
    if matches!(handler.method.as_str(), "POST" | "PUT" | "PATCH") || is_required {
        let content = json!({ "application/json": { "schema": schemas.schema(&body) } });
        operation["requestBody"] = json!({ "required": is_required, "content": content });
    }
    let jwt = app.settings().and_then(|settings| settings.jwt.as_ref());
    if jwt.is_some() && !app.is_excepted(&handler.method, &route.pattern, Some(route)) {
        operation["security"] = json!([{ "jwt": [] }]);
    }
    operation
}

/// A parameter of the path is listed again only where `validate` says more than that it is a string.
fn parameters(interface: &Interface, route: &Route, schemas: &mut SchemaWriter) -> Vec<Value> {
    let mut all = Vec::new();
    for part in ["path", "query", "header"] {
        let Some((Shape::Object(object), _)) = interface.inputs.get(part) else { continue };
        for (name, field) in &object.fields {
            let is_listed = match part {
                "path" => field.shape != Shape::String && route.segments.iter().any(|it| it.param() == Some(name)),
                "header" => !IMPLICIT_HEADERS.contains(&&*name.to_lowercase()),
                _ => true,
            };
            if !is_listed {
                continue;
            }
            // A parameter is left out, and never null.
            let shape = match &field.shape {
                Shape::Union(members) => Shape::union(members.iter().filter(|it| **it != Shape::Null).cloned()),
                shape => shape.clone(),
            };
            let is_required = field.is_required || part == "path";
            let mut parameter =
                json!({ "name": name, "in": part, "required": is_required, "schema": schemas.schema(&shape) });
            if let Some(description) = shape.keyword("description") {
                parameter["description"] = description;
            }
            all.push(parameter);
        }
    }
    all
}

fn responses(interface: &Interface, schemas: &mut SchemaWriter) -> Value {
    let problem = json!({ "$ref": "#/components/responses/problem" });
    let (mut responses, mut shapes) = (json!({ "default": problem }), BTreeMap::<_, Vec<Shape>>::new());
    for answer in &interface.answers {
        let status = answer.status.map_or("2XX".into(), |status| status.to_string());
        responses[&status]["description"] =
            if answer.is_stream { "A stream of such items" } else { "The answer" }.into();
        if let Some((media_type, shape)) = &answer.content {
            shapes.entry((status, media_type)).or_default().push(shape.clone());
        }
    }
    for ((status, media_type), shapes) in shapes {
        responses[status]["content"][media_type]["schema"] = schemas.schema(&Shape::union(shapes));
    }
    for status in interface.refusals.iter().map(u16::to_string) {
        match &mut responses[status] {
            absent @ Value::Null => *absent = problem.clone(),
            own => own["content"]["application/problem+json"]["schema"] = json!({ "type": "object" }),
        }
    }
    responses
}
