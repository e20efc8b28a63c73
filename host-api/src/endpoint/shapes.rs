//! Tells inference where an app's endpoints start, and what `req` holds there.

use super::{App, Handler, Route, request::Field, routes::Routes};
use crate::{
    script::{Entries, Entry, Interface, Program},
    shape::{Others, Shape},
};

inventory::submit!(Entries(entries));

fn entries(program: &Program) -> Vec<Entry> {
    let mut routes = Routes::of(&program.files, &mut Vec::new());
    routes.find_handlers(program, &mut Vec::new());
    let entry = |route: &Route, handler: &Handler| Entry {
        layers: handler.layers.to_vec(),
        method: handler.method.to_string(),
        request: request(route),
    };
    routes.all.iter().flat_map(|route| route.handlers.iter().map(|handler| entry(route, handler))).collect()
}

fn request(route: &Route) -> Shape {
    let map_of = |value| Shape::object::<&str>([], Others::Allowed(value));
    let params = || route.segments.iter().filter_map(|segment| Some((segment.param()?, Shape::String, true)));
    let shape = |name| match name {
        "client_ip" | "id" | "method" | "path" | "raw_query" => Shape::String,
        "cookies" | "headers" | "query" => map_of(Shape::String),
        "params" => Shape::object(params(), Others::Forbidden),
        "query_all" => map_of(Shape::array(Shape::String)),
        _ => Shape::Unknown,
    };
    Shape::object(Field::among(None).iter().map(|field| (field.name, shape(field.name), true)), Others::Forbidden)
}

impl App {
    /// What one of its handlers takes and gives, within its middleware.
    pub fn interface(&self, handler: &Handler) -> Interface {
        let own = handler.layers.last().expect("a handler is its own last layer");
        self.program.inference().interfaces.get(own).cloned().unwrap_or_default()
    }
}
