//! The apps' endpoints as an OpenAPI document.

use std::sync::Arc;

use axum::{Json, extract::State, routing::get};
use serde_json::{Map, Value, json};
use weft_host_api::endpoint::{App, Handler, Route, Segment};

use crate::admin::{Admin, Caller, Routes};

/// Serves the document for the live releases of the apps that the caller may see.
pub fn routes() -> Routes {
    let serve = async |State(admin): State<Arc<Admin>>, caller: Caller| {
        let table = admin.releases.live.table();
        Json(document(table.apps.iter().filter(|(name, _)| caller.may_access(name)).map(|(_, serving)| &*serving.live)))
    };
    Routes::new().route("/api/endpoints", get(serve))
}

pub fn document<'a>(apps: impl Iterator<Item = &'a App>) -> Value {
    let mut apps = Vec::from_iter(apps);
    apps.sort_by_key(|app| &app.tenant.name);
    let routes = apps.into_iter().flat_map(|app| app.routes().iter().map(move |route| (app, route)));
    let paths: Map<_, _> =
        routes.map(|(app, route)| (route.pattern.replace("{...", "{"), path_item(app, route))).collect();
    let text = json!({ "type": "string" });
    json!({
        "openapi": "3.1.0",
        "info": { "title": "Weft endpoints", "version": env!("CARGO_PKG_VERSION") },
        "paths": paths,
        "components": {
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

fn path_item(app: &App, route: &Route) -> Value {
    let parameter = |segment: &Segment| {
        let mut parameter =
            json!({ "name": segment.param()?, "in": "path", "required": true, "schema": { "type": "string" } });
        if let Segment::Rest(_) = segment {
            parameter["description"] = "The rest of the path, which may have several segments".into();
        }
        Some(parameter)
    };
    let mut item = json!({ "parameters": Vec::from_iter(route.segments.iter().filter_map(parameter)) });
    for handler in &route.handlers {
        item[handler.method.as_str().to_lowercase()] = operation(app, route, handler);
    }
    item
}

fn operation(app: &App, route: &Route, handler: &Handler) -> Value {
    let mut operation = json!({
        "tags": [app.tenant.name],
        "x-weft-release": app.release,
        "responses": { "2XX": { "description": "The answer" }, "default": { "$ref": "#/components/responses/problem" } },
    });
    let doc = app.program.functions(&route.file)[handler.function].doc.trim();
    let (summary, description) = doc.split_once("\n\n").unwrap_or((doc, ""));
    for (key, text) in [("summary", summary.replace('\n', " ")), ("description", description.into())] {
        if !text.is_empty() {
            operation[key] = text.into();
        }
    }
    if matches!(handler.method.as_str(), "POST" | "PUT" | "PATCH") {
        operation["requestBody"] = json!({ "content": { "application/json": { "schema": {} } } });
    }
    let jwt = app.settings().and_then(|settings| settings.jwt.as_ref());
    if jwt.is_some_and(|jwt| !jwt.except.iter().any(|path| **path == *route.pattern)) {
        operation["security"] = json!([{ "jwt": [] }]);
    }
    operation
}
