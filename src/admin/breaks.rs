//! What a client that was written against one description of an app would trip over in another.

use std::{collections::BTreeMap, mem::discriminant, sync::Arc};

use serde_json::Value;
use weft_host_api::shape::{Field, Object, Others, Schemas, Shape};

use super::endpoints::has_rest;

/// A sentence for each. What is unknown in an answer, before or after, is never one.
pub fn between(old: Value, new: Value) -> Vec<String> {
    let (old, new) = (Schemas::new(old), Schemas::new(new));
    let mut all = Vec::new();
    for (path, item) in entries(&old.document()["paths"]) {
        for (method, operation) in entries(item).filter(|(key, _)| *key != "parameters") {
            let mut comparison = Comparison { old: &old, new: &new, found: Vec::new(), seen: Vec::new() };
            let operation_at =
                |path: &str| successor(new.document(), path).and_then(|item| Some((item.get(method)?, item)));
            match operation_at(path) {
                Some(successor) => {
                    // Only a rest takes so long a path.
                    if has_rest(item) && operation_at(&format!("{path}{}", "/{}".repeat(64))).is_none() {
                        comparison.found.push("the route no longer takes the rest of a path".into());
                    }
                    comparison.operation((operation, item), successor);
                }
                None => comparison.found.push("the route is gone".into()),
            }
            all.extend(comparison.found.iter().map(|what| format!("{} {path}: {what}", method.to_uppercase())));
        }
    }
    all
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

/// The route that now takes the requests of an old one. A parameter's name is nothing to a client.
fn successor<'a>(document: &'a Value, old: &str) -> Option<&'a Value> {
    let takes = |new: &str, item: &Value| {
        let (needed, given) = (new.split('/').count(), old.split('/').count());
        (needed == given || needed < given && has_rest(item))
            && new.split('/').zip(old.split('/')).all(|(new, old)| new == old || new.starts_with('{'))
    };
    // Segment by segment, a literal wins over a parameter, and that over a rest.
    let rank = |path: &str, item: &Value| {
        let mut ranks = Vec::from_iter(path.split('/').map(|segment| u8::from(segment.starts_with('{'))));
        if let Some(last) = ranks.last_mut() {
            *last += u8::from(has_rest(item));
        }
        ranks
    };
    let paths = &document["paths"];
    let most_literal =
        || entries(paths).filter(|(path, item)| takes(path, item)).min_by_key(|(path, item)| rank(path, item));
    paths.get(old).or_else(|| Some(most_literal()?.1))
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    /// The new shape must allow all that the old one did.
    Input,
    /// The old shape must allow all that the new one does.
    Answer,
}

/// A value within a body or the like.
#[derive(Clone)]
struct Place {
    side: Side,
    whole: &'static str,
    path: String,
}

struct Comparison<'a> {
    old: &'a Arc<Schemas>,
    new: &'a Arc<Schemas>,
    found: Vec<String>,
    /// The pairs that have been compared, since shapes may be recursive.
    seen: Vec<(Side, Shape, Shape)>,
}

/// An operation, and its path's item.
type Operation<'a> = (&'a Value, &'a Value);

impl Comparison<'_> {
    fn operation(&mut self, old: Operation<'_>, new: Operation<'_>) {
        let whole = |side, whole| Place { side, whole, path: String::new() };
        if old.0["security"].is_null() && !new.0["security"].is_null() {
            self.found.push("it now needs a token".into());
        }
        for (part, name) in [("query", "the query"), ("header", "the headers")] {
            self.fields(
                &parameters(self.old, old, part, false),
                &parameters(self.new, new, part, true),
                &whole(Side::Input, name),
            );
        }
        let body = |schemas: &Arc<Schemas>, it: &Value| {
            schemas.shape(&it["requestBody"]["content"]["application/json"]["schema"])
        };
        let (before, old_body) = (self.found.len(), body(self.old, old.0));
        // Nothing says that clients of an unchecked body send what is now asked for.
        let old_body = match &body(self.new, new.0).alternatives()[..] {
            [Shape::Object(_)] if old_body == Shape::Unknown => Shape::Object(Arc::default()),
            _ => old_body,
        };
        self.compare(&old_body, &body(self.new, new.0), &whole(Side::Input, "the body"));
        if self.found.len() == before
            && new.0["requestBody"]["required"] == true
            && old.0["requestBody"]["required"] != true
        {
            self.found.push("a body is now required".into());
        }
        let (old_answers, new_answers) = (answers(self.old, old.0), answers(self.new, new.0));
        for (media_type, old_shape) in old_answers {
            match new_answers.get(&media_type) {
                Some(new_shape) => self.compare(&old_shape, new_shape, &whole(Side::Answer, "the answer")),
                None if old_shape == Shape::Unknown || new_answers.get("application/json") == Some(&Shape::Unknown) => {
                }
                None => self.found.push(format!("the answer is no longer {media_type}")),
            }
        }
    }

    fn compare(&mut self, old: &Shape, new: &Shape, place: &Place) {
        if refers(old) || refers(new) {
            let pair = (place.side, old.clone(), new.clone());
            if self.seen.contains(&pair) {
                return;
            }
            self.seen.push(pair);
        }
        let (olds, news) = (old.alternatives(), new.alternatives());
        if olds.contains(&Shape::Unknown) || news.contains(&Shape::Unknown) {
            return;
        }
        let (given, allowed) = if place.side == Side::Input { (&olds, &news) } else { (&news, &olds) };
        let is_allowed = |it: &Shape| {
            allowed.iter().any(|other| {
                discriminant(it) == discriminant(other) || (it, other) == (&Shape::Integer, &Shape::Number)
            })
        };
        if !given.iter().all(is_allowed) {
            self.report(place, &format!("was {}, and is now {}", named(&olds), named(&news)));
        } else if let Some(keyword) = tightened(old, new).filter(|_| place.side == Side::Input) {
            self.report(place, &format!("has a stricter `{keyword}`"));
        }
        if let Some((old, new)) = items(&olds).zip(items(&news)) {
            self.compare(&old, &new, &Place { path: format!("{}[]", place.path), ..place.clone() });
        }
        if let Some((old, new)) = pooled(&olds).zip(pooled(&news)) {
            self.fields(&old, &new, place);
        }
    }

    fn fields(&mut self, old: &Object, new: &Object, place: &Place) {
        let at = |key: &str| {
            let path = if place.path.is_empty() { key.into() } else { format!("{}.{key}", place.path) };
            Place { path, ..place.clone() }
        };
        for (key, was) in &old.fields {
            match (new.fields.get(key), place.side) {
                (Some(now), side) => {
                    if side == Side::Answer && was.is_required && !now.is_required {
                        self.report(&at(key), "may now be absent");
                    }
                    self.compare(&was.shape, &now.shape, &at(key));
                }
                (None, Side::Answer) if new.is_closed() || new.others == Others::Unknown => {
                    self.report(&at(key), "is gone")
                }
                (None, _) => {}
            }
        }
        for (key, _) in new.fields.iter().filter(|(_, now)| now.is_required && place.side == Side::Input) {
            if old.fields.get(key).is_none_or(|was| !was.is_required) {
                self.report(&at(key), "is now required");
            }
        }
        if let (Others::Allowed(old), Others::Allowed(new)) = (&old.others, &new.others) {
            self.compare(old, new, &at("*"));
        }
    }

    fn report(&mut self, Place { whole, path, .. }: &Place, what: &str) {
        self.found.push(if path.is_empty() {
            format!("{whole} {what}")
        } else {
            format!("`{path}` in {whole} {what}")
        });
    }
}

fn parameters(schemas: &Arc<Schemas>, (operation, item): Operation<'_>, part: &str, is_new: bool) -> Object {
    let all = [operation, item].into_iter().filter_map(|it| it["parameters"].as_array()).flatten();
    let field = |parameter: &Value| {
        // A string takes any text. And an optional one may only have been read, and been a number all along.
        let is_required = parameter["required"] == true;
        let shape =
            Some(schemas.shape(&parameter["schema"])).filter(|it| *it != Shape::String || (is_required && !is_new));
        let field = Field { shape: shape.unwrap_or_default(), is_required };
        Some((parameter["name"].as_str()?.to_owned(), field))
    };
    Object { fields: all.filter(|it| it["in"] == part).filter_map(field).collect(), others: Others::Unlisted }
}

/// What success may look like, by media type.
fn answers(schemas: &Arc<Schemas>, operation: &Value) -> BTreeMap<String, Shape> {
    let mut all = BTreeMap::<String, Shape>::new();
    for (_, response) in entries(&operation["responses"]).filter(|(status, _)| status.starts_with('2')) {
        for (media_type, content) in entries(&response["content"]) {
            let known = all.remove(media_type);
            all.insert(media_type.clone(), Shape::union(known.into_iter().chain([schemas.shape(&content["schema"])])));
        }
    }
    all
}

fn refers(shape: &Shape) -> bool {
    match shape {
        Shape::Narrowed(narrowed) => refers(&narrowed.0),
        Shape::Union(parts) | Shape::Intersection(parts) => parts.iter().any(refers),
        other => matches!(other, Shape::Reference(_)),
    }
}

fn items(alternatives: &[Shape]) -> Option<Shape> {
    let items = Vec::from_iter(
        alternatives.iter().filter_map(|it| if let Shape::Array(item) = it { Some((**item).clone()) } else { None }),
    );
    (!items.is_empty()).then(|| Shape::union(items))
}

/// One object for all the alternatives that are objects. A field is required if each requires it.
fn pooled(alternatives: &[Shape]) -> Option<Object> {
    let objects = alternatives
        .iter()
        .filter_map(|it| if let Shape::Object(object) = it { Some((**object).clone()) } else { None });
    objects.reduce(|mut all, next| {
        for (key, field) in &mut all.fields {
            field.is_required &= next.fields.get(key).is_some_and(|it| it.is_required);
        }
        for (key, field) in next.fields {
            let known = all.fields.entry(key).or_insert(Field { is_required: false, ..field.clone() });
            known.shape = Shape::union([known.shape.clone(), field.shape]);
        }
        Object { others: if let Others::Allowed(_) = next.others { next.others } else { all.others }, ..all }
    })
}

/// A keyword that refuses a value which it used to allow.
fn tightened(old: &Shape, new: &Shape) -> Option<&'static str> {
    let keywords = ["minimum", "minLength", "minItems", "maximum", "maxLength", "maxItems", "enum", "pattern"];
    keywords.into_iter().find(|keyword| match (old.keyword(keyword), new.keyword(keyword)) {
        (_, None) => false,
        (Some(Value::Array(old)), Some(Value::Array(new))) => old.iter().any(|value| !new.contains(value)),
        (Some(Value::Number(old)), Some(Value::Number(new))) if keyword.starts_with("min") => {
            new.as_f64() > old.as_f64()
        }
        (Some(Value::Number(old)), Some(Value::Number(new))) => new.as_f64() < old.as_f64(),
        (old, new) => old != new,
    })
}

fn named(alternatives: &[Shape]) -> String {
    let mut names = Vec::from_iter(alternatives.iter().map(|shape| match shape {
        Shape::Null => "null",
        Shape::Boolean => "a boolean",
        Shape::Integer => "an integer",
        Shape::Number => "a number",
        Shape::String => "a string",
        Shape::Array(_) => "an array",
        _ => "an object",
    }));
    names.sort_unstable();
    names.dedup();
    names.join(" or ")
}
