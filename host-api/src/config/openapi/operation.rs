//! One operation of an OpenAPI document, as a call.

use http::{HeaderName, HeaderValue, Method, header};
use serde_json::Value as Json;

use super::{
    content::{self, Body},
    document::Document,
};
use crate::{
    service::{
        CallSettings,
        settings::{NamedFormat, NamedParameter},
        template::{HeaderTemplate, UriTemplate},
    },
    shape::{Others, Shape, Signature},
    text,
};

/// The host sets these itself, or OpenAPI says to ignore them as parameters.
const IGNORED_HEADERS: &str = "accept accept-encoding connection content-encoding content-length content-type host \
    keep-alive proxy-connection te transfer-encoding upgrade";
/// Every call has these, so a script need not give them.
const ALWAYS_SENT: [&str; 3] = ["traceparent", "user-agent", "x-request-id"];

pub struct Operation<'a> {
    document: &'a Document,
    method: Method,
    /// The path as a template, in which each variable is named by its index in `in_path`.
    template: String,
    in_path: Vec<Parameter<'a>>,
    /// Those of the query and the headers.
    named: Vec<Parameter<'a>>,
    body: Option<Body<'a>>,
    json: &'a Json,
}

#[derive(Clone)]
struct Parameter<'a> {
    name: &'a str,
    json: &'a Json,
    header: Option<HeaderName>,
}

impl<'a> Operation<'a> {
    /// `item` is what the document has under `path`. An error says why the operation cannot be a call.
    pub fn read(document: &'a Document, path: &'a str, item: &'a Json, method: &str) -> Result<Self, String> {
        let json = &item[method];
        if !json.is_object() {
            return Err("it is not an object".into());
        }
        let method = method.to_uppercase().parse().ok().filter(|method| method != Method::TRACE);
        let method = method.ok_or("a call cannot have its method")?;
        let declared = parameters(document, item, json)?;
        let (mut template, mut in_path, mut rest) = (String::new(), Vec::<Parameter<'a>>::new(), path);
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` of its path is never closed")?;
            let found = declared.iter().find(|known| known.name == name && known.json["in"] == "path");
            let parameter = found.cloned().unwrap_or(Parameter { name, json: &Json::Null, header: None });
            let index = in_path.iter().position(|known| known.name == name).unwrap_or(in_path.len());
            template += before;
            template += &parameter.path_expression(index)?;
            in_path.extend((index == in_path.len()).then_some(parameter));
            rest = after;
        }
        template += rest;
        UriTemplate::parse(&template, &mut |_| Ok(0))?;
        let is_named = |known: &Parameter<'_>| known.json["in"] == "query" || known.header.is_some();
        let named = Vec::from_iter(declared.into_iter().filter(is_named));
        if let Some(twice) = named.iter().find(|one| named.iter().filter(|other| other.name == one.name).count() > 1) {
            return Err(format!("`{}` is both a query parameter and a header", twice.name));
        }
        Ok(Self { document, method, template, in_path, named, body: Body::read(document, json)?, json })
    }

    pub fn doc(&self) -> String {
        let texts = ["summary", "description"].iter().filter_map(|key| self.json[key].as_str());
        Vec::from_iter(texts.map(str::trim)).join("\n\n")
    }

    /// Turns the settings of a GET with no path into this operation's. The variables of their headers stay arguments.
    pub fn apply(&self, settings: &mut CallSettings) {
        let mut params = Vec::from_iter(self.in_path.iter().map(|parameter| parameter.name.to_owned()));
        for (_, template) in &mut settings.headers {
            let HeaderTemplate::Filled(variables, _) = template else { continue };
            for (_, index) in variables {
                let name = &settings.params[*index];
                *index = params.iter().position(|known| known == name).unwrap_or(params.len());
                params.extend((*index == params.len()).then(|| name.clone()));
            }
        }
        let mut arguments = Vec::from_iter(self.in_path.iter().map(|parameter| self.shape_of(parameter)));
        arguments.resize(params.len(), Shape::Unknown);
        settings.path = UriTemplate::parse(&self.template, &mut |index| Ok(index.parse().unwrap_or(0)))
            .expect("it was checked when the operation was read");
        (settings.method, settings.is_read) = (self.method.clone(), self.method.is_safe());
        if let Some(body) = &self.body {
            (settings.body, settings.encoding) = (Some(params.len()), body.encoding);
            settings.nests_form = body.is_nested;
            params.push("body".into());
            arguments.push(body.shape(self.document));
            set_by_default(settings, header::CONTENT_TYPE, body.content_type.clone());
        }
        set_by_default(settings, header::ACCEPT, content::accept(self.document, self.json));
        settings.params = params;
        let fields = Vec::from_iter(self.named.iter().filter_map(|parameter| self.add_named(parameter, settings)));
        arguments.extend((!fields.is_empty()).then(|| Shape::object(fields, Others::Forbidden)));
        settings.signature = Signature { arguments, reply: content::reply(self.document, self.json) };
    }

    /// For a call that the config lays out itself. Its arguments are matched by their places in the path, or by name.
    pub fn signature_for(&self, settings: &CallSettings) -> Signature {
        let shape = |(index, name): (usize, &String)| match &self.body {
            Some(body) if settings.body == Some(index) => body.shape(self.document),
            _ => {
                let in_path = settings.path.path_variables().position(|known| known == index);
                let by_name = || self.named.iter().find(|known| known.name == name);
                let found = in_path.map_or_else(by_name, |place| self.in_path.get(place));
                found.map(|parameter| self.shape_of(parameter)).unwrap_or_default()
            }
        };
        let arguments = settings.params.iter().enumerate().map(shape).collect();
        Signature { arguments, reply: content::reply(self.document, self.json) }
    }

    /// Gives its field of the options, unless the config's `headers` sets it.
    fn add_named(&self, parameter: &Parameter<'a>, settings: &mut CallSettings) -> Option<(&'a str, Shape, bool)> {
        let (index, shape) = (settings.params.len(), self.shape_of(parameter));
        let (format, mut is_required) = (parameter.format(&shape), parameter.json["required"] == true);
        match &parameter.header {
            Some(name) if settings.headers.iter().any(|(set, _)| set == name) => return None,
            Some(name) => {
                is_required &= !settings.forward_headers.contains(name) && !ALWAYS_SENT.contains(&name.as_str());
                settings
                    .headers
                    .push((name.clone(), HeaderTemplate::Filled(vec![(String::new(), index)], String::new())));
            }
            None if matches!(format, NamedFormat::Fields | NamedFormat::Nested) => {
                settings.path.add_encoded_query(index)
            }
            None => settings.path.add_query(parameter.name, index, parameter.separator()),
        }
        settings.params.push(parameter.name.into());
        let is_header = parameter.header.is_some();
        settings.named.push(NamedParameter { format, is_header, is_required });
        Some((parameter.name, shape, is_required))
    }

    fn shape_of(&self, Parameter { json, .. }: &Parameter<'_>) -> Shape {
        let in_content = || json["content"].as_object()?.values().next()?.get("schema");
        let shape = self.document.schemas.shape(json.get("schema").or_else(in_content).unwrap_or(&Json::Null));
        shape.narrowed(json.get("description").map(|text| ("description".into(), text.clone())).into_iter().collect())
    }
}

/// Those of the operation replace those of its path.
fn parameters<'a>(document: &'a Document, item: &'a Json, operation: &'a Json) -> Result<Vec<Parameter<'a>>, String> {
    let mut all = Vec::<Parameter<'a>>::new();
    for list in [item, operation].map(|owner| &owner["parameters"]).into_iter().filter(|list| !list.is_null()) {
        for json in list.as_array().ok_or("its `parameters` are not a list")? {
            let json = document.resolved(json).ok_or("a parameter's `$ref` leads back to itself")?;
            let name = json["name"].as_str().ok_or("a parameter has no `name`")?;
            let header = match json["in"].as_str() {
                Some("header") => {
                    Some(name.parse::<HeaderName>().map_err(|_| format!("`{name}` cannot name a header"))?)
                }
                Some("path" | "query" | "cookie") => None,
                _ => return Err(format!("the `in` of `{name}` is none of `path`, `query`, `header` and `cookie`")),
            };
            all.retain(|known| {
                known.json["in"] != json["in"] || known.name != name && (header.is_none() || known.header != header)
            });
            if !header.as_ref().is_some_and(|header| IGNORED_HEADERS.split(' ').any(|ignored| header == ignored)) {
                all.push(Parameter { name, json, header });
            }
        }
    }
    Ok(all)
}

fn set_by_default(settings: &mut CallSettings, name: HeaderName, value: Option<HeaderValue>) {
    if !settings.headers.iter().any(|(set, _)| *set == name) && !settings.forward_headers.contains(&name) {
        settings.headers.extend(value.map(|value| (name, HeaderTemplate::Fixed(value))));
    }
}

impl Parameter<'_> {
    fn style(&self) -> &str {
        self.json["style"].as_str().unwrap_or(if self.json["in"] == "query" { "form" } else { "simple" })
    }

    fn is_exploded(&self) -> bool {
        self.json["explode"].as_bool().unwrap_or(self.style() == "form")
    }

    fn path_expression(&self, index: usize) -> Result<String, String> {
        match (self.style(), self.is_exploded()) {
            ("simple", _) => Ok(format!("{{{index}}}")),
            ("label", is_exploded) => Ok(format!("{{.{index}{}}}", if is_exploded { "*" } else { "" })),
            ("matrix", is_exploded) if !is_exploded || self.json["schema"]["type"] != "array" => {
                Ok(format!(";{}={{{index}}}", self.name))
            }
            (style, _) => Err(format!("a call cannot send `{}` in the style `{style}`", self.name)),
        }
    }

    /// What stands between an array's items in the query. `None` repeats the name.
    fn separator(&self) -> Option<&'static str> {
        match self.style() {
            _ if self.is_exploded() => None,
            "spaceDelimited" => Some("%20"),
            "pipeDelimited" => Some("%7C"),
            _ => Some(","),
        }
    }

    fn format(&self, shape: &Shape) -> NamedFormat {
        let is_json =
            self.json["content"].as_object().is_some_and(|all| all.keys().any(|it| text::is_json(&text::essence(it))));
        let may_be_object = || shape.alternatives().iter().any(|shape| matches!(shape, Shape::Object(_)));
        match (self.style(), self.is_exploded()) {
            _ if is_json => NamedFormat::Json,
            (_, is_exploded) if self.header.is_some() => NamedFormat::Joined(if is_exploded { '=' } else { ',' }),
            ("deepObject", _) => NamedFormat::Nested,
            _ if !may_be_object() => NamedFormat::Plain,
            (_, true) => NamedFormat::Fields,
            (_, false) => NamedFormat::Listed,
        }
    }
}
