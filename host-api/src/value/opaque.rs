//! Objects of the host's own, as values.

use std::{any::Any, sync::Arc};

use super::Value;
use crate::Error;

/// A host object that scripts hold and pass on: a response, an event, an error, a secret.
pub trait Opaque: Any {
    fn type_name(&self) -> &'static str;

    fn property(&self, _name: &str) -> Option<Value> {
        None
    }

    /// What stands for it in text and JSON. Without one, it may appear in neither.
    fn as_data(&self) -> Option<Value> {
        None
    }

    /// See [`Value::depth`]. An object that holds values must count them.
    fn depth(&self) -> u16 {
        0
    }
}

impl Opaque for Error {
    fn type_name(&self) -> &'static str {
        "error"
    }

    fn property(&self, name: &str) -> Option<Value> {
        Some(match name {
            "kind" => self.kind.name().into(),
            "message" => self.message.as_str().into(),
            "service" => self.service.as_deref().into(),
            "status" => self.status.map(i64::from).into(),
            "body" => self.body.clone().into(),
            "headers" => Value::from(self.headers.clone()).into_headers(),
            _ => Value::Unit,
        })
    }

    /// Without `body`: a backend's body reaches a client only if the script asks for it by name.
    fn as_data(&self) -> Option<Value> {
        let field = |name| self.property(name).filter(|value| !value.is_unit()).map(|value| (name, value));
        Some(Value::map(["kind", "message", "service", "status"].into_iter().filter_map(field)))
    }
}

/// A value from `secrets` in the config. It can be a call's argument or an HMAC key, and no more.
pub struct Secret(pub Arc<str>);

impl Opaque for Secret {
    fn type_name(&self) -> &'static str {
        "secret"
    }
}
