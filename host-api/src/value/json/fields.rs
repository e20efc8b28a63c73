//! An object's fields, taken out once for an object that is read again and again.
//!
//! A cached reply is seldom in the processor's cache, and finding a key by the tape touches most of it.

use std::{borrow::Cow, rc::Rc};

use super::view::{Content, Tag, View};
use crate::value::{KeyHint, Shape, Str, Value, shape::FEW_KEYS, write_json_string};

/// A longer string is not copied.
const SHORT: usize = 64;

pub struct Fields {
    shape: Rc<Shape>,
    fields: Box<[Field]>,
}

#[derive(Clone)]
pub enum Field {
    /// It is not in the document, or the document could never be freed.
    Copied(Value),
    At(u32),
}

impl Fields {
    /// `None` for an object with many keys, which has a table instead.
    pub fn of(view: View<'_>, object: usize) -> Option<Self> {
        let members = Some(view.sorted_members(object)).filter(|members| members.len() <= FEW_KEYS)?;
        let keys = Vec::from_iter(members.iter().map(|member| view.key_of(*member as usize)));
        let field = |&place: &u32| match view.content(place as usize) {
            Content::Int(int) => Field::Copied(int.into()),
            Content::Kept(Tag::PlainStr | Tag::EscapedStr) if let Some(text) = short_text(view, place as usize) => {
                Field::Copied(text.into())
            }
            _ => Field::At(place),
        };
        let shape = Shape::recent(keys.iter().map(|key| &**key));
        Some(Self { shape, fields: members.iter().map(field).collect() })
    }

    #[inline(always)]
    pub fn get(&self, key: &Str, hint: &KeyHint) -> Option<&Field> {
        self.fields.get(self.shape.find_near(key, hint)?)
    }

    /// About how many bytes it holds.
    pub fn weight(&self) -> usize {
        let strings = self.fields.iter().filter(|field| matches!(field, Field::Copied(Value::Str(_))));
        size_of_val(&*self.fields) + strings.count() * SHORT
    }
}

/// A string, if it is short and would be written again as the very bytes that it came in.
fn short_text(view: View<'_>, place: usize) -> Option<Cow<'_, str>> {
    let (quoted, mut written) = (Some(view.text_of(place)).filter(|quoted| quoted.len() <= SHORT)?, Vec::new());
    let text = view.string(place);
    write_json_string(&mut written, &text);
    (written == quoted.as_bytes()).then_some(text)
}
