//! Every function that a script can name: the host's, and those of Rhai's that are allowed.

use std::sync::LazyLock;

use foldhash::HashMap;

use super::library::{Class, HostFn, LIBRARY};
use crate::{Value, value::Kind};

/// What one of Rhai's functions does to its first argument.
#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Reads,
    Changes,
    /// Changes an array in some uses, and is harmless in others.
    MayChange,
}

/// Each name is followed by the numbers of arguments that it takes.
const READERS: &str = "len/1 is_empty/1 get/2 contains/2 index_of/23 find/23 find_map/23 map/2 filter/2 some/2 all/2 \
    reduce/23 reduce_rev/23 zip/3 extract/23 order/12 order_by/2 order_desc/1 keys/1 values/1 \
    to_string/1 to_debug/1 bytes/1 to_upper/1 to_lower/1 starts_with/2 ends_with/2 sub_string/23 split/13 \
    split_rev/23 to_chars/1 chars/123 \
    range/23 start/1 end/1 is_inclusive/1 is_exclusive/1 \
    to_int/1 to_float/1 parse_int/12 parse_float/1 to_hex/1 to_octal/1 to_binary/1 max/2 min/2 abs/1 sign/1 \
    is_zero/1 is_odd/1 is_even/1 floor/1 ceiling/1 round/1 int/1 fraction/1 is_nan/1 is_finite/1 is_infinite/1 \
    sqrt/1 exp/1 ln/1 log/12 hypot/2 sin/1 cos/1 tan/1 sinh/1 cosh/1 tanh/1 asin/1 acos/1 atan/12 asinh/1 acosh/1 \
    atanh/1 to_radians/1 to_degrees/1 E/0 PI/0";
const CHANGERS: &str = "set/3 push/2 append/2 insert/3 pad/3 pop/12 shift/1 remove/2 clear/1 truncate/2 chop/2 \
    reverse/1 splice/34 dedup/12 sort/12 sort_by/2 sort_desc/1 drain/23 retain/23 mixin/2 fill_with/2 \
    trim/1 make_upper/1 make_lower/1 crop/23 replace/3 take/1";
const CHANGERS_WITH_RESULT: [&str; 6] = ["pop", "shift", "remove", "drain", "retain", "take"];
const POSSIBLE_CHANGERS: &str = "split/2 for_each/2";

/// Rhai's functions that can also be read as properties, as in `items.len`.
pub const GETTERS: [&str; 19] = [
    "len",
    "is_empty",
    "bytes",
    "chars",
    "start",
    "end",
    "is_inclusive",
    "is_exclusive",
    "floor",
    "ceiling",
    "round",
    "int",
    "fraction",
    "is_nan",
    "is_finite",
    "is_infinite",
    "is_zero",
    "is_odd",
    "is_even",
];

/// The functions that share a name and a number of arguments.
#[derive(Default)]
pub struct Overloads {
    pub name: &'static str,
    pub arity: usize,
    /// The host's methods, by the kind of their receiver where that is enough to tell.
    methods: Vec<(Option<Kind>, &'static HostFn)>,
    /// The host's function that takes any first argument.
    pub free: Option<&'static HostFn>,
    pub builtin: Option<Use>,
}

impl Overloads {
    /// The host function for these arguments, or `None` if Rhai's is meant.
    #[inline]
    pub fn pick(&self, args: &[Value]) -> Option<&'static HostFn> {
        let Some(receiver) = args.first() else { return self.free };
        let kind = receiver.kind();
        let method = self.methods.iter().find(|(receiver_kind, method)| match receiver_kind {
            Some(receiver_kind) => *receiver_kind == kind,
            None => method.receiver() == Some(receiver.type_name()),
        });
        let is_for_rhai = self.builtin.is_some() && !matches!(kind, Kind::Observable | Kind::Opaque);
        match method {
            // Only Rhai can bind `this` to each element.
            Some(_) if is_for_rhai && args[1..].iter().any(super::function::uses_this) => None,
            Some((_, method)) => Some(method),
            None => self.free.filter(|_| !is_for_rhai),
        }
    }

    pub fn host_functions(&self) -> impl Iterator<Item = &'static HostFn> {
        self.methods.iter().map(|(_, method)| *method).chain(self.free)
    }

    pub fn has_methods(&self) -> bool {
        !self.methods.is_empty()
    }

    /// Whether Rhai's function changes a first argument of this kind.
    pub fn changes(&self, receiver: Kind) -> bool {
        self.builtin == Some(Use::Changes) || (self.builtin == Some(Use::MayChange) && receiver == Kind::Array)
    }

    /// Whether it only changes its first argument, as `trim` and `sort` do.
    pub fn has_no_result(&self) -> bool {
        self.builtin == Some(Use::Changes) && !self.has_methods() && !CHANGERS_WITH_RESULT.contains(&self.name)
    }

    /// Whether lowered code may call it, whichever function it turns out to be.
    pub fn is_pure(&self) -> bool {
        self.builtin != Some(Use::Changes) && self.host_functions().all(|function| function.class == Class::Pure)
    }
}

static OVERLOADS: LazyLock<HashMap<&'static str, Vec<Overloads>>> = LazyLock::new(|| {
    fn entry<'a>(all: &'a mut HashMap<&str, Vec<Overloads>>, name: &'static str, arity: usize) -> &'a mut Overloads {
        let named = all.entry(name).or_default();
        let known = named.iter().position(|overloads| overloads.arity == arity);
        let index = known.unwrap_or(named.len());
        named.extend(known.is_none().then(|| Overloads { name, arity, ..Overloads::default() }));
        &mut named[index]
    }

    let mut all = HashMap::default();
    for (list, usage) in [(READERS, Use::Reads), (CHANGERS, Use::Changes), (POSSIBLE_CHANGERS, Use::MayChange)] {
        for (name, arities) in list.split_whitespace().filter_map(|item| item.split_once('/')) {
            for digit in arities.bytes() {
                entry(&mut all, name, usize::from(digit - b'0')).builtin = Some(usage);
            }
        }
    }
    for function in &LIBRARY.functions {
        for arity in function.arity.clone() {
            let overloads = entry(&mut all, function.name, arity);
            let kind = match function.receiver() {
                None => {
                    overloads.free = Some(function);
                    continue;
                }
                Some("observable") => Some(Kind::Observable),
                Some("array") => Some(Kind::Array),
                Some("map") => Some(Kind::Map),
                Some("string") => Some(Kind::Str),
                Some(_) => None,
            };
            overloads.methods.push((kind, function));
        }
    }
    all
});

pub fn find(name: &str, arity: usize) -> Option<&'static Overloads> {
    named(name).iter().find(|overloads| overloads.arity == arity)
}

/// One entry for each number of arguments that the name takes.
pub fn named(name: &str) -> &'static [Overloads] {
    OVERLOADS.get(name).map_or(&[], Vec::as_slice)
}

pub fn all() -> impl Iterator<Item = &'static Overloads> {
    OVERLOADS.values().flatten()
}
