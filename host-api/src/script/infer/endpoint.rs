//! What an endpoint asks of its request, and how it answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    rc::Rc,
};

use super::{
    Entry, Inferrer,
    conversions::record_of,
    types::{Input, Listing, Response, Type},
};
use crate::{
    script::library::HostFn,
    shape::{Object, Others, Shape},
    text::essence,
};

/// The fields of `req` that the client fills in, each with the part of the request that it shows.
const INPUTS: [(&str, &str); 6] = [
    ("body", "body"),
    ("form_all", "body"),
    ("headers", "header"),
    ("params", "path"),
    ("query", "query"),
    ("query_all", "query"),
];

/// An endpoint as its clients see it.
#[derive(Clone, Debug, Default)]
pub struct Interface {
    /// By `body`, `header`, `path` and `query`: what the script reads or validates, and whether that must be sent.
    pub inputs: BTreeMap<String, (Shape, bool)>,
    pub answers: Vec<Answer>,
    /// Of `abort` and `validate`.
    pub refusals: BTreeSet<u16>,
}

#[derive(Clone, Debug)]
pub struct Answer {
    /// `None` if it is worked out at run time.
    pub status: Option<u16>,
    /// The media type and the shape, which for a stream is that of one item. `None` for no body.
    pub content: Option<(String, Shape)>,
    pub is_stream: bool,
}

#[derive(Default)]
pub struct Demands {
    /// The keys that are read, by part.
    read: BTreeMap<Rc<str>, BTreeMap<Rc<str>, Shape>>,
    /// The shapes that a part is validated against, each with whether that always happens.
    validated: BTreeMap<Rc<str>, Vec<(Shape, bool)>>,
    pub statuses: BTreeSet<u16>,
}

impl<'a> Inferrer<'a> {
    pub fn endpoint(&mut self, entry: &'a Entry) -> Interface {
        (self.layers, self.demands) = (&entry.layers, Demands::default());
        let responses = self.call_layer(0, &request(entry));
        let answers = if self.steps_left > 0 { responses } else { settled(&Type::Unknown) };
        let answers = answers.members().iter().flat_map(|response| match response {
            Type::Response(response) => answers_of(response),
            _ => Vec::new(),
        });
        let demands = mem::take(&mut self.demands);
        Interface { inputs: demands.inputs(), answers: answers.collect(), refusals: demands.statuses }
    }

    /// The responses of a middleware or, if it is the last, the handler.
    pub fn call_layer(&mut self, layer: usize, request: &Type) -> Type {
        let next = (layer + 1 < self.layers.len()).then_some(Type::Next(layer + 1));
        let args = Vec::from_iter([request.clone()].into_iter().chain(next));
        // Whether a middleware lets a request through does not change what the handler needs of it.
        let conditions = mem::take(&mut self.conditions);
        let returned = self.call_script(self.layers[layer], &Rc::default(), &Type::Unknown, &args);
        self.conditions = conditions;
        returned.map_or(Type::Never, |(result, _)| settled(&result))
    }

    /// Gives `value`, marked if it is a key of an input.
    pub fn read_input(&mut self, whole: &Type, key: &Type, value: Type) -> Type {
        let mut inputs = whole.members().iter().filter_map(|it| if let Type::Input(it) = it { Some(it) } else { None });
        let (Some(input), Some(key)) = (inputs.find(|input| input.key.is_none()), key.as_text()) else { return value };
        let key: Rc<str> = if &*input.part == "header" { key.to_lowercase().into() } else { key.clone() };
        self.demands.read.entry(input.part.clone()).or_default().insert(key.clone(), value.without_unit().to_shape());
        Type::Input(Rc::new(Input { part: input.part.clone(), key: Some(key), value }))
    }

    /// Notes that `validate` holds a value to a shape.
    pub fn demand(&mut self, value: &Type, shape: &Shape) {
        let is_certain = self.conditions == 0 && value.members().len() == 1;
        let demanded = value.members().iter().flat_map(|member| match (member, &shape.alternatives()[..]) {
            (Type::Input(input), _) => vec![(input.clone(), shape.clone(), shape.keyword("default").is_none())],
            // As in `validate(#{ id: req.params.id }, …)`.
            (Type::Map(record), [Shape::Object(object)]) => {
                Vec::from_iter(object.fields.iter().filter_map(|(key, field)| {
                    let Type::Input(input) = &record.fields.get(key.as_str())?.value else { return None };
                    Some((input.clone(), field.shape.clone(), field.is_required))
                }))
            }
            _ => Vec::new(),
        });
        for (input, shape, is_required) in demanded {
            let demand = match &input.key {
                Some(key) => (
                    Shape::object([(&**key, shape, is_required && is_certain)], Others::Unlisted),
                    self.conditions == 0,
                ),
                None => (shape, is_certain),
            };
            let all = self.demands.validated.entry(input.part.clone()).or_default();
            if !all.contains(&demand) {
                all.push(demand);
            }
        }
    }

    /// The functions that build responses.
    pub fn of_response(&mut self, function: &HostFn, args: &[Type]) -> Option<Type> {
        let new = |media_type: Option<&str>, is_stream, value| Response {
            status: None,
            media_type: media_type.map(Rc::from),
            is_stream,
            value,
        };
        let response = match (function.name, args) {
            ("abort", [status, ..]) => {
                if let Type::Int(Some(status @ 400..600)) = status {
                    self.demands.statuses.insert(*status as u16);
                }
                self.frame.state = None;
                return Some(Type::Never);
            }
            ("event", [_, data]) => return Some(Type::Event(Rc::new(data.clone()))),
            ("id", [event @ Type::Event(_), _]) => return Some(event.clone()),
            ("response", _) => new(None, false, args.first().cloned().unwrap_or(Type::Unit)),
            ("text", _) => new(Some("text/plain"), false, Type::STR),
            ("redirect", _) => Response { status: Some(Type::Int(Some(302))), ..new(None, false, Type::Unit) },
            ("sse", [items]) => new(Some("text/event-stream"), true, data_of(&items.emitted(false).0)),
            ("ndjson", [items]) => new(Some("application/x-ndjson"), true, items.emitted(false).0),
            ("status", [Type::Response(old), status]) => Response { status: Some(status.clone()), ..(**old).clone() },
            ("header", [Type::Response(old), name, value]) => match name.as_text().zip(value.as_text()) {
                Some((name, value)) if name.eq_ignore_ascii_case("content-type") => {
                    Response { media_type: Some(essence(value).into()), ..(**old).clone() }
                }
                _ => (**old).clone(),
            },
            _ => return None,
        };
        Some(Type::Response(Rc::new(response)))
    }
}

fn request(entry: &Entry) -> Type {
    let Shape::Object(object) = &entry.request else { return Type::Unknown };
    let listed_by_host = |object: &Object| {
        let mut record = record_of(object);
        record.listing = record.listing.min(Listing::Host);
        record
    };
    let mut request = listed_by_host(object);
    request.set(Some(&"method".into()), Type::STR);
    for (name, part) in INPUTS {
        let Some(field) = object.fields.get(name) else { continue };
        let value = if let Shape::Object(it) = &field.shape { listed_by_host(it).into() } else { Type::Unknown };
        request.set(Some(&name.into()), Type::Input(Rc::new(Input { part: part.into(), key: None, value })));
    }
    // A GET handler answers HEAD too.
    if entry.method != "GET" {
        request.set(Some(&"method".into()), Type::Str(Some(entry.method.as_str().into())));
    }
    request.into()
}

fn data_of(items: &Type) -> Type {
    Type::union(items.members().iter().map(|item| match item {
        Type::Event(data) => data_of(data),
        Type::Response(text) => text.value.clone(),
        data => data.clone(),
    }))
}

/// The responses that a handler's result stands for.
fn settled(result: &Type) -> Type {
    Type::union(result.members().iter().map(|member| match member {
        Type::Observable(item, _) => settled(item),
        Type::Response(stream) if stream.is_stream => member.clone(),
        Type::Response(outer) => settled(&outer.value).each(|inner| {
            let Type::Response(inner) = inner else { return inner };
            let (status, media_type) = (outer.status.clone().or(inner.status.clone()), outer.media_type.clone());
            Type::Response(Rc::new(Response {
                status,
                media_type: media_type.or(inner.media_type.clone()),
                ..(*inner).clone()
            }))
        }),
        value => {
            Type::Response(Rc::new(Response { status: None, media_type: None, is_stream: false, value: value.clone() }))
        }
    }))
}

fn answers_of(response: &Response) -> Vec<Answer> {
    let status = |default| match response.status {
        None => Some(default),
        Some(Type::Int(status)) => status.and_then(|status| u16::try_from(status).ok()),
        Some(_) => None,
    };
    let answer = |status, content| Answer { status, content, is_stream: response.is_stream };
    let content = |default: &str, shape| Some((response.media_type.as_deref().unwrap_or(default).to_owned(), shape));
    if response.is_stream {
        return vec![answer(status(200), content("", response.value.to_shape()))];
    } else if matches!(status(200), Some(204 | 205 | 304)) {
        return vec![answer(status(200), None)];
    }
    let (alternatives, mut answers) = (response.value.alternatives(), Vec::new());
    if alternatives.contains(&Type::Unit) {
        answers.push(answer(status(204), None));
    }
    if alternatives.contains(&Type::Other("bytes")) {
        answers.push(answer(status(200), content("application/octet-stream", Shape::Unknown)));
    }
    let data = response.value.filtered(&|it| !matches!(it, Type::Unit | Type::Other("bytes")));
    if data != Type::Never {
        answers.push(answer(status(200), content("application/json", data.to_shape())));
    }
    answers
}

impl Demands {
    fn inputs(&self) -> BTreeMap<String, (Shape, bool)> {
        let parts = BTreeSet::from_iter(self.read.keys().chain(self.validated.keys()));
        parts.into_iter().map(|part| (part.to_string(), self.input(part))).collect()
    }

    fn input(&self, part: &str) -> (Shape, bool) {
        let validated = self.validated.get(part).map_or(&[][..], Vec::as_slice);
        let those = |is_certain| validated.iter().filter(move |it| it.1 == is_certain).map(|it| it.0.clone());
        if part == "body" && !validated.is_empty() {
            let is_required = those(true).any(|shape| shape != Shape::Unknown);
            return (
                if is_required { Shape::intersection(those(true)) } else { Shape::union(those(false)) },
                is_required,
            );
        }
        let read = self.read.get(part).into_iter().flatten();
        let mut fields = BTreeMap::from_iter(read.map(|(key, shape)| (key.to_string(), (shape.clone(), false))));
        for is_certain in [false, true] {
            for shape in those(is_certain).flat_map(|shape| shape.alternatives()) {
                let Shape::Object(object) = shape else { continue };
                for (key, field) in &object.fields {
                    let key = if part == "header" { key.to_lowercase() } else { key.clone() };
                    fields.insert(key, (field.shape.clone(), field.is_required && is_certain));
                }
            }
        }
        let fields = fields.into_iter().map(|(key, (shape, is_required))| (key, shape, is_required));
        // What a script reads of a body says nothing of the rest, nor that it is a map.
        (if part == "body" { Shape::Unknown } else { Shape::object(fields, Others::Unlisted) }, false)
    }
}
